//! Headless Chromium, through its driver. Both come from `PATH`.

use std::process::Command;

use serde_json::{Value, json};

use crate::host::http::fetch;
use crate::{Port, Process, Scratch, eventually};

pub struct Browser {
    driver: Process,
    session: String,
    _port: Port,
    _files: Scratch,
}

impl Browser {
    /// Its page is as wide as a phone's.
    pub fn start() -> Self {
        let (port, files) = (Port::reserve(), Scratch::new("browser"));
        let driver =
            Process::spawn(Command::new("chromedriver").arg(format!("--port={}", port.number())), &files.join("log"));
        eventually("the driver answers", || fetch(&port, "/status"));
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium does not start as root with its sandbox.
        arguments.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"args": arguments, "mobileEmulation": {"deviceMetrics": {"width": 360, "height": 740}}});
        let sessions = format!("http://127.0.0.1:{}/session", port.number());
        let made = post(&sessions, &json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}}));
        let session = format!("{sessions}/{}", made["sessionId"].as_str().expect("a session"));
        Self { driver, session, _port: port, _files: files }
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        post(&format!("{}/url", self.session), &json!({"url": url}));
    }

    /// Runs the body of a JavaScript function in the page.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        post(&format!("{}/execute/sync", self.session), &json!({"script": script, "args": []}))
    }

    /// What a person sees.
    #[track_caller]
    pub fn text(&self) -> String {
        self.run("return document.body.innerText").as_str().unwrap_or_default().into()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.driver.kill_tree();
    }
}

#[track_caller]
fn post(url: &str, body: &Value) -> Value {
    let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let mut answer =
        client.post(url).content_type("application/json").send(body.to_string()).expect("the driver answers");
    let text = answer.body_mut().read_to_string().expect("the driver answers in full");
    assert!(answer.status().is_success(), "{text}");
    serde_json::from_str::<Value>(&text).expect("the driver answers JSON")["value"].take()
}
