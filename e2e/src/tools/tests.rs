use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::thread;

use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};

use super::pins::Download;
use super::*;
use crate::Scratch;

const PROGRAM: &[u8] = b"the program";

/// Publishes a release on loopback, under the paths of the real one.
fn publish(tool: Tool, file: Vec<u8>, checksums: String) -> Download {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let path = |url: &str| format!("/{}", url.splitn(4, '/').last().unwrap());
    let real = tool.download("arm64");
    let pages = [(path(&real.url), file), (path(&real.checksum_url), checksums.into_bytes())];
    let [url, checksum_url] = [0, 1].map(|page| format!("http://{}{}", listener.local_addr().unwrap(), pages[page].0));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let page = pages.iter().find(|(path, _)| head[0].split(' ').nth(1) == Some(path));
            let (code, body) = page.map_or((404, &[][..]), |(_, body)| (200, body));
            write!(stream, "HTTP/1.1 {code} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(body).unwrap();
        }
    });
    Download { url, checksum_url, ..real }
}

fn archive(member: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, content) in [("README", &b"read me"[..]), (member, PROGRAM)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn kubectl() -> Download {
    publish(Tool::Kubectl, PROGRAM.into(), sha256(PROGRAM))
}

#[test]
fn a_bare_program_is_installed_as_an_executable() {
    let root = Scratch::new("tools");
    let path = provide(root.path(), Tool::Kubectl, &[Source::Release(kubectl())]).unwrap();
    assert_eq!(path, root.join("bin/kubectl"));
    assert_eq!(fs::read(&path).unwrap(), PROGRAM);
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
fn a_program_is_taken_from_its_archive_by_its_line_in_the_checksum_list() {
    let root = Scratch::new("tools");
    let file = archive("etcd-v3.4.16-linux-arm64/etcd");
    let (other, ours) = (sha256(b"other"), sha256(&file));
    let list = format!("{other}  etcd-v3.4.16-linux-amd64.tar.gz\n{ours} *etcd-v3.4.16-linux-arm64.tar.gz\n");
    let path = provide(root.path(), Tool::Etcd, &[Source::Release(publish(Tool::Etcd, file, list))]).unwrap();
    assert_eq!(fs::read(path).unwrap(), PROGRAM);
}

#[test]
fn a_download_that_cannot_be_trusted_or_used_installs_nothing() {
    let wrong = archive("elsewhere/helm");
    let mut absent = kubectl();
    absent.url.push_str("-absent");
    let cases = [
        (publish(Tool::Helm, wrong.clone(), sha256(b"other")), "was published; nothing was installed"),
        (publish(Tool::Helm, wrong.clone(), format!("{}  other.tar.gz", sha256(&wrong))), "holds no checksum for"),
        (publish(Tool::Helm, wrong.clone(), "<html>".into()), "holds no checksum for"),
        (publish(Tool::Helm, wrong.clone(), sha256(&wrong)), "does not hold linux-arm64/helm"),
        (absent, "404"),
    ];
    for (download, message) in cases {
        let root = Scratch::new("tools");
        let error = provide(root.path(), Tool::Helm, &[Source::Release(download)]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
        assert!(!root.join("bin/helm").is_symlink() && !root.join("helm-4.2.4").exists());
    }
}

#[test]
fn an_installed_program_is_not_fetched_again() {
    let root = Scratch::new("tools");
    provide(root.path(), Tool::Kubectl, &[Source::Release(kubectl())]).unwrap();
    provide(root.path(), Tool::Kubectl, &[Source::Release(publish(Tool::Kubectl, vec![], String::new()))]).unwrap();
}

#[test]
fn a_program_of_another_version_is_replaced() {
    let root = Scratch::new("tools");
    root.write("kubernetes-client-1.0.0/bin/kubectl", "old");
    fs::create_dir(root.join("bin")).unwrap();
    symlink("../kubernetes-client-1.0.0/bin/kubectl", root.join("bin/kubectl")).unwrap();
    assert_eq!(fs::read(provide(root.path(), Tool::Kubectl, &[Source::Release(kubectl())]).unwrap()).unwrap(), PROGRAM);
}

#[test]
fn the_release_stands_in_when_conda_fails_or_its_package_lacks_the_program() {
    for script in ["exit 1", r#"mkdir "${0%/*}/kubernetes-client-1.34.3""#] {
        let root = Scratch::new("tools");
        let conda = Source::Conda { client: root.script("conda", script), package: "kubernetes-client".into() };
        let sources = [conda, Source::Release(kubectl())];
        assert_eq!(fs::read(provide(root.path(), Tool::Kubectl, &sources).unwrap()).unwrap(), PROGRAM);
    }
}

#[test]
fn when_no_source_works_each_says_why() {
    let root = Scratch::new("tools");
    let conda =
        Source::Conda { client: root.script("conda", "echo no such package >&2; exit 1"), package: "it".into() };
    let sources = [conda, Source::Release(publish(Tool::Kubectl, vec![], String::new()))];
    let error = provide(root.path(), Tool::Kubectl, &sources).unwrap_err().to_string();
    assert!(error.contains("failed: no such package") && error.contains("holds no checksum"), "{error}");
}

#[test]
fn another_platform_is_refused_by_name() {
    assert_eq!(architecture("linux", "aarch64").unwrap(), "arm64");
    assert!(architecture("macos", "aarch64").unwrap_err().to_string().contains("not on macos for aarch64"));
}
