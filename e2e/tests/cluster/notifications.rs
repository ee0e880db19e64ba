//! The agent tells a webhook what it did, and keeps the webhook's secrets.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use e2e::cluster::FAILS;
use e2e::host::run_with_input;
use e2e::kind::CONFIG_MAP;
use e2e::objects::{IMAGE, config_map, deployment};
use e2e::{Bundle, Site, Tool, mooring, run, workspace};
use serde_json::{Value, json};

const SECRET: &str = "hush-hush";

#[derive(Default)]
struct Inbox {
    is_open: bool,
    events: Vec<Value>,
}

/// Answers 503 until its inbox is opened, and takes only what is signed.
struct Receiver {
    url: String,
    inbox: Arc<Mutex<Inbox>>,
}

impl Receiver {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver =
            Self { url: format!("http://{}/{SECRET}", listener.local_addr().unwrap()), inbox: Arc::default() };
        let inbox = receiver.inbox.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(serve(&socket, &inbox))));
        receiver
    }

    fn open(&self) {
        self.inbox.lock().unwrap().is_open = true;
    }

    #[track_caller]
    fn wait(&self, bundle: &Bundle, reason: &str) -> Value {
        let is_it = |event: &&Value| event["subject"] == *bundle.name && event["data"]["reason"] == reason;
        let find = || self.inbox.lock().unwrap().events.iter().find(is_it).map(|event| event["data"].clone());
        bundle.site.eventually(&format!("{reason} is told"), find)
    }
}

fn serve(mut socket: &TcpStream, inbox: &Mutex<Inbox>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(socket), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let event = serde_json::from_reader(reader.take(length.unwrap_or(0)))?;
    let mut inbox = inbox.lock().unwrap();
    let is_taken = inbox.is_open && head.contains("x-signature: sha256=");
    inbox.events.extend(is_taken.then_some(event));
    write!(socket, "HTTP/1.1 {} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n", if is_taken { 200 } else { 503 })
}

#[test]
fn drift_and_bad_releases_are_told_even_after_an_outage_of_the_receiver() {
    let receiver = Receiver::start();
    let site =
        Site::builder().arg("--debug").env("MOORING_NOTIFY_URL", &receiver.url).env("MOORING_NOTIFY_HMAC_KEY", SECRET);
    let site = site.env("MOORING_ON_FAILURE", "rollback").start();
    let counted = |result| site.agent.metrics().count("mooring_notifications_total", &[("result", result)]);
    let mut bundle = site.bundle("told");
    bundle.manifests([config_map("settings", "one"), deployment("web", IMAGE)]).correct_drift().deploy();
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "one");
    site.eventually("it has tried", || counted("retried") > 0);

    receiver.open();
    assert_eq!(receiver.wait(&bundle, "Deployed")["cluster"], *site.cluster);
    assert!(receiver.wait(&bundle, "DriftCorrected")["message"].to_string().contains("by kubectl-edit"));

    bundle.manifests([deployment("web", FAILS)]).label("mooring.dev/verify-timeout", "2s").apply();
    assert_eq!(receiver.wait(&bundle, "RolledBack")["severity"], "warning");
    let mut first = site.bundle("never-good");
    first.manifests([deployment("web", FAILS)]).label("mooring.dev/verify-timeout", "2s").apply();
    assert!(receiver.wait(&first, "VerificationFailed")["message"].to_string().contains("revision 1"));

    assert_eq!(counted("dropped"), 0);
    let log = site.agent.log();
    assert!(log.contains("answered 503") && !log.contains(SECRET), "{log}");
}

#[test]
fn what_has_not_been_delivered_outlives_a_kill_with_no_link_and_is_told_once() {
    let receiver = Receiver::start();
    let site = Site::builder().env("MOORING_NOTIFY_URL", &receiver.url).env("MOORING_NOTIFY_HMAC_KEY", SECRET).start();
    let has_unsent = || !site.downstream().list(CONFIG_MAP, &site.namespace, "mooring.dev/unsent").is_empty();
    let mut bundle = site.bundle("kept");
    bundle.manifests([config_map("settings", "one")]).commit("c0ffee").correct_drift().deploy();
    bundle.wait_synced();
    site.eventually("the deploy is in the journal", has_unsent);
    site.link.cut();
    site.agent.kill();
    receiver.open();
    site.agent.start();
    let told = receiver.wait(&bundle, "Deployed");
    assert_eq!((&told["commit"], &told["cluster"]), (&json!("c0ffee"), &json!(site.cluster)));

    site.eventually("the journal knows that", || !has_unsent());
    site.agent.restart();
    bundle.edit_value("settings", "edited");
    assert_eq!(receiver.wait(&bundle, "DriftCorrected")["commit"], "c0ffee");
    assert_eq!(receiver.inbox.lock().unwrap().events.len(), 2);
}

#[test]
fn neither_the_help_nor_a_refusal_shows_a_secret() {
    let with = |arguments: &[&str], variable: &str| {
        let output = run(mooring(arguments).env("NAMESPACE", "agent").env(variable, SECRET));
        let text = output.stdout + &output.stderr;
        assert!(!text.contains(SECRET), "{text}");
        (output.code, text)
    };
    for (variable, named) in
        [("MOORING_NOTIFY_URL", "--notify-url must"), ("MOORING_NOTIFY_HMAC_KEY", "needs --notify-url")]
    {
        assert!(with(&["agent", "--help"], variable).1.contains(variable));
        let (code, text) = with(&[], variable);
        assert!(code == Some(2) && text.contains(named), "{text}");
    }
}

#[test]
fn the_chart_keeps_the_url_and_the_key_out_of_the_deployment() {
    let render = |values: Value| {
        let mut helm = Tool::Helm.command();
        helm.args(["template", "fleet-agent", "--show-only=templates/deployment.yaml", "--values=-"]);
        run_with_input(helm.arg(workspace().join("charts/mooring")), &values.to_string())
    };
    let given = json!({"notifyUrl": format!("https://hooks.example/{SECRET}"), "notifyHmacKey": SECRET});
    let own = render(json!({"mooring": given})).success();
    assert!(own.matches("name: \"mooring-notify\"").count() == 2 && !own.contains(SECRET), "{own}");
    let existing = render(json!({"notify": {"secret": "hook"}})).success();
    assert_eq!(existing.matches("name: \"hook\"").count(), 1, "{existing}");
    assert!(render(json!({"mooring": given, "notify": {"secret": "hook"}})).failure().contains("not both"));
}
