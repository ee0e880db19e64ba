//! Kustomizations that name files and bases on another server. The server is git's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, thread};

use e2e::objects::config_map;
use e2e::{Scratch, Site, mooring, run};
use serde_json::json;

use super::{refusal, wait_retrying, yaml};
use crate::store::{lose_offline, wait_stored};

struct GitServer {
    home: Scratch,
    url: String,
}

impl GitServer {
    /// Serves its work tree's files, and the repository as `/new.git` and, in the older protocol, as `/old.git`.
    fn start() -> Self {
        let (home, listener) = (Scratch::new("git"), TcpListener::bind("127.0.0.1:0").unwrap());
        let (url, folder) = (format!("http://{}", listener.local_addr().unwrap()), home.path().to_owned());
        thread::spawn(move || listener.incoming().flatten().for_each(|socket| serve(&socket, &folder)));
        let server = Self { home, url };
        server.git(&["init", "--initial-branch", "main"]);
        server.git(&["config", "uploadpack.allowReachableSHA1InWant", "true"]);
        server.home.write("web/kustomization.yaml", "resources: [../base]");
        server.home.write("base/kustomization.yaml", "resources: [a.yaml, b.yaml]");
        server
    }

    #[track_caller]
    fn git(&self, arguments: &[&str]) -> String {
        run(git(self.home.path()).args(arguments)).success().trim().into()
    }

    /// Two files that are nearly alike, so that git sends one as a delta.
    fn commit(&self, value: &str) -> String {
        for name in ["a", "b"] {
            self.home.write(&format!("base/{name}.yaml"), "# padding\n".repeat(200) + &yaml(&config_map(name, value)));
        }
        self.git(&["add", "."]);
        self.git(&["commit", "--message", value]);
        self.git(&["rev-parse", "HEAD"])
    }
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder);
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    git
}

fn serve(mut socket: &TcpStream, folder: &Path) {
    let mut reader = BufReader::new(socket);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut request = vec![0; header("content-length: ").parse().unwrap_or(0)];
    reader.read_exact(&mut request).unwrap();
    let target = head[0].split(' ').nth(1).unwrap();
    let upload_pack = |flags: &[&str]| {
        let mut command = git(folder);
        command.env("GIT_PROTOCOL", if target.starts_with("/new") { header("git-protocol: ") } else { "" });
        command.args(["upload-pack", "--stateless-rpc"]).args(flags).arg(".");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&request).unwrap();
        child.wait_with_output().unwrap().stdout
    };
    let body = match target.split_once(".git/").map(|(_, rest)| rest) {
        Some("git-upload-pack") => Some(upload_pack(&[])),
        Some("info/refs?service=git-upload-pack") => {
            Some([&b"001e# service=git-upload-pack\n0000"[..], &upload_pack(&["--advertise-refs"])].concat())
        }
        _ => fs::read(folder.join(&target[1..])).ok(),
    };
    let (code, body) = body.map_or((404, Vec::new()), |body| (200, body));
    let head = format!("HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    let _ = socket.write_all(&[head.as_bytes(), &body].concat());
}

#[test]
fn a_git_base_is_fetched_by_branch_tag_or_commit_in_either_protocol() {
    let server = GitServer::start();
    let first = server.commit("first");
    server.commit("tagged");
    server.git(&["tag", "--annotate", "v1", "--message", "v1"]);
    server.commit("newest");
    let mut bundle = Site::shared().bundle("based");
    for repository in ["new.git", "old.git"] {
        for (reference, value) in [("", "newest"), ("v1", "tagged"), ("main", "newest"), (&first, "first")] {
            bundle
                .file("kustomization.yaml", format!("resources: ['{}/{repository}//web?ref={reference}']", server.url));
            bundle.deploy();
            assert_eq!([bundle.value("a"), bundle.value("b")], [value; 2], "{repository} {reference}");
        }
    }
    bundle.file("kustomization.yaml", format!("resources: ['{}/new.git//web?ref=v2']", server.url));
    wait_retrying(&bundle, "has no branch, tag or commit \"v2\"");
}

#[test]
fn a_remote_file_that_is_not_there_yet_is_tried_again() {
    let server = GitServer::start();
    let mut bundle = Site::shared().bundle("fetching");
    bundle.file("kustomization.yaml", format!("resources: ['{}/base/a.yaml']", server.url));
    wait_retrying(&bundle, "/base/a.yaml does not exist");
    server.commit("published");
    bundle.wait_value("a", "published");
}

#[test]
fn remote_files_and_bases_are_stored_until_an_update_is_forced() {
    let (server, site) = (GitServer::start(), Site::start());
    server.home.write("settings.yaml", yaml(&config_map("settings", "first")));
    server.commit("first");
    let mut bundle = site.bundle("stored");
    bundle
        .file("kustomization.yaml", format!("resources: ['{0}/new.git//web', '{0}/settings.yaml']", server.url))
        .deploy();
    wait_stored(&bundle);
    bundle.wait_synced();
    server.home.write("settings.yaml", yaml(&config_map("settings", "second")));
    server.commit("second");
    lose_offline(&bundle);
    bundle.wait_value("settings", "first");
    bundle.wait_record("deployed");
    assert_eq!(bundle.value("a"), "first");

    site.link.restore();
    bundle.options(json!({"forceSyncGeneration": 1})).deploy();
    assert_eq!([bundle.value("settings"), bundle.value("a")], ["second"; 2]);
}

#[test]
fn an_agent_can_refuse_all_that_is_remote() {
    let (server, site) = (GitServer::start(), Site::builder().arg("--remote-bases=false").start());
    server.commit("published");
    let mut bundle = site.bundle("refused");
    refusal(bundle.file("kustomization.yaml", format!("resources: ['{}/base/a.yaml']", server.url)), "--remote-bases");
}

#[test]
fn render_takes_a_chart_from_git_and_applies_the_kustomization_to_it() {
    let (server, folder) = (GitServer::start(), Scratch::new("folder"));
    server.home.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    server.home.write("chart/templates/a.yaml", yaml(&config_map("web", "")));
    server.commit("published");
    folder.write("fleet.yaml", format!("{{name: web, helm: {{chart: 'git::{}/new.git//chart'}}}}", server.url));
    folder.write("kustomization.yaml", "namePrefix: own-");
    let rendered = run(mooring(&["render", "-o", "json"]).arg(folder.path())).json();
    assert_eq!(rendered["items"][0]["metadata"]["name"], "own-web");
}
