//! A chart repository that Helm has packed and indexed, served over HTTP behind a password.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::{fs, thread};

use e2e::objects::config_map;
use e2e::{Link, Scratch, Tool, run};

use super::registry::basic;

pub struct Repository {
    pub link: Link,
    home: Scratch,
}

impl Repository {
    pub fn start(versions: &[&str]) -> Self {
        let home = Scratch::new("repository");
        for version in versions {
            package(&home, version);
        }
        let folder = home.join("charts");
        run(Tool::Helm.command().env("HOME", home.path()).args(["repo", "index"]).arg(&folder)).success();

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Link::to(listener.local_addr().unwrap().port());
        thread::spawn(move || listener.incoming().flatten().for_each(|socket| serve(&socket, &folder)));
        Self { link, home }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.link.port())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.home.join("charts").join(name)
    }
}

/// Packs the chart `web`, whose ConfigMap `web` holds its version.
pub fn package(home: &Scratch, version: &str) -> PathBuf {
    home.write("web/Chart.yaml", format!("apiVersion: v2\nname: web\nversion: {version}\n"));
    home.write("web/templates/web.yaml", format!("{:#}", config_map("web", "{{ .Chart.Version }}")));
    let mut helm = Tool::Helm.command();
    run(helm.env("HOME", home.path()).current_dir(home.path()).args(["package", "web", "--destination", "charts"]))
        .success();
    home.join(&format!("charts/web-{version}.tgz"))
}

/// Only the last step of the target counts, so this also answers as a proxy does.
fn serve(mut socket: &TcpStream, folder: &Path) {
    let head: Vec<_> =
        BufReader::new(socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let name = head.first().and_then(|line| line.split(' ').nth(1)?.rsplit('/').next()).unwrap_or_default();
    let (code, body) = if head.iter().any(|line| line.ends_with(&basic())) {
        fs::read(folder.join(name)).map_or((404, Vec::new()), |body| (200, body))
    } else {
        (401, Vec::new())
    };
    let head = format!("HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    let _ = socket.write_all(&[head.as_bytes(), &body].concat());
}
