//! `hub serve`

use std::process::Command;

use crate::host::http::fetch;
use crate::{Port, Process, Scratch, eventually};

/// A server of the page, which ends when this is dropped.
pub struct Page {
    pub process: Process,
    pub port: Port,
    _files: Scratch,
}

impl Page {
    /// `hub` is the command up to that word, with its flags.
    #[track_caller]
    pub fn serve(hub: &mut Command) -> Self {
        let (port, files) = (Port::reserve(), Scratch::new("page"));
        let address = format!("127.0.0.1:{}", port.number());
        let mut process = Process::spawn(hub.args(["serve", "--listen", &address]), &files.join("log"));
        eventually("the page is loaded", || {
            process.assert_running();
            process.log().contains(&address)
        });
        Self { process, port, _files: files }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port.number())
    }

    /// The status code and the body.
    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        fetch(&self.port, path).expect("the page answers")
    }
}
