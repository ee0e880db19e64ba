//! A Helm repository with one chart, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::{fs, thread};

use e2e::{Port, Site, Tool};

pub struct Repository {
    pub url: String,
    pub chart: String,
}

impl Repository {
    /// Packages the folder, and serves it until the process ends.
    pub fn of(site: &Site, chart: &Path) -> Self {
        let folder = site.files.join("charts");
        let helm = || site.downstream().command(Tool::Helm);
        e2e::run(helm().arg("package").arg(chart).arg("--destination").arg(&folder)).success();
        e2e::run(helm().args(["repo", "index"]).arg(&folder)).success();
        let about = e2e::run(helm().args(["show", "chart"]).arg(chart)).success();
        let name = about.lines().find_map(|line| line.strip_prefix("name: ")).unwrap_or_default();
        let port = Port::reserve();
        let listener = TcpListener::bind(port.to_string());
        assert!(listener.is_ok(), "{listener:?}");
        thread::spawn(move || {
            listener.iter().flat_map(TcpListener::incoming).flatten().for_each(|each| serve(&each, &folder));
        });
        Self { url: format!("http://{port}"), chart: name.into() }
    }
}

fn serve(mut socket: &TcpStream, folder: &Path) {
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let name = head.first().and_then(|line| line.split(' ').nth(1)?.rsplit('/').next()).unwrap_or_default();
    let (code, body) = fs::read(folder.join(name)).map_or((404, Vec::new()), |body| (200, body));
    let head = format!("HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    let _ = socket.write_all(&[head.as_bytes(), &body].concat());
}
