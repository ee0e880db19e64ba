//! A load balancer before an API server, which fails the requests that a test picks.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use super::ControlPlane;
use crate::host::lock;

const BAD_GATEWAY: &[u8] =
    b"HTTP/1.1 502 Bad Gateway\r\nContent-Type: text/plain\r\nContent-Length: 11\r\n\r\nBad Gateway";

/// It has the API server's own certificate, and passes each client's credential on.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

/// One request that is to fail.
pub struct Trap {
    picks: Box<dyn Fn(&str) -> bool + Send + Sync>,
    to_pass: AtomicUsize,
    caught: OnceLock<String>,
}

struct Shared {
    target: u16,
    front: Arc<ServerConfig>,
    back: Arc<ClientConfig>,
    traps: Mutex<Vec<Arc<Trap>>>,
    is_closed: AtomicBool,
}

impl Proxy {
    pub fn before(cluster: &ControlPlane) -> Self {
        let (front, back) = tls(cluster).expect("the cluster's certificates are sound");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port is free");
        let (front, back, target) = (front.into(), back.into(), cluster.port());
        let shared = Arc::new(Shared { target, front, back, traps: Mutex::default(), is_closed: false.into() });
        let proxy = Self { port: listener.local_addr().expect("it is bound").port(), shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(SeqCst)) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || serve(client, &shared).is_ok());
            }
        });
        proxy
    }

    pub fn server(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// Of the requests whose whole text `picks` accepts, lets `to_pass` through and answers the next with 502.
    pub fn fail_after(&self, to_pass: usize, picks: impl Fn(&str) -> bool + Send + Sync + 'static) -> Arc<Trap> {
        let trap = Arc::new(Trap { picks: Box::new(picks), to_pass: to_pass.into(), caught: OnceLock::new() });
        lock(&self.shared.traps).push(Arc::clone(&trap));
        trap
    }

    /// Takes away the traps that have caught nothing yet.
    pub fn disarm(&self) {
        lock(&self.shared.traps).clear();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        // Wakes the listener, so that it sees that.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Trap {
    /// The first line of the request that it has failed.
    pub fn caught(&self) -> Option<&str> {
        self.caught.get().map(String::as_str)
    }

    fn catches(&self, request: &str) -> bool {
        let is_its_turn = (self.picks)(request) && self.to_pass.fetch_sub(1, SeqCst) == 0;
        is_its_turn && self.caught.set(request.lines().next().unwrap_or_default().into()).is_ok()
    }
}

#[allow(deprecated, reason = "ring is the one provider in this project")]
fn tls(cluster: &ControlPlane) -> Result<(ServerConfig, ClientConfig), Box<dyn Error>> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let chain = vec![CertificateDer::from_pem_file(cluster.home().join("server.crt"))?];
    let key = PrivateKeyDer::from_pem_file(cluster.home().join("server.key"))?;
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(cluster.ca().as_bytes())?)?;
    let front = ServerConfig::builder_with_provider(Arc::clone(&provider)).with_safe_default_protocol_versions()?;
    let back = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let front = front.with_no_client_auth().with_single_cert(chain, key)?;
    Ok((front, back.with_root_certificates(roots).with_no_client_auth()))
}

/// Neither side is offered HTTP/2, so requests and answers take turns.
fn serve(client: TcpStream, shared: &Shared) -> Result<(), Box<dyn Error>> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, shared.target))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut client = BufReader::new(StreamOwned::new(ServerConnection::new(Arc::clone(&shared.front))?, client));
    let onward = ClientConnection::new(Arc::clone(&shared.back), "127.0.0.1".try_into()?)?;
    let mut server = BufReader::new(StreamOwned::new(onward, server));
    loop {
        let mut request = Vec::new();
        relay(&mut client, &mut request)?;
        let text = String::from_utf8_lossy(&request);
        if lock(&shared.traps).iter().any(|trap| trap.catches(&text)) {
            client.get_mut().write_all(BAD_GATEWAY)?;
        } else {
            server.get_mut().write_all(&request)?;
            relay(&mut server, client.get_mut())?;
        }
    }
}

/// Passes on one HTTP message, chunk by chunk if it is a stream.
fn relay(from: &mut impl BufRead, to: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head += &line(from)?;
    }
    to.write_all(head.as_bytes())?;
    let head = head.to_lowercase();
    if let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: ")) {
        io::copy(&mut from.take(length.parse()?), to)?;
    }
    let mut has_chunks = head.contains("transfer-encoding: chunked");
    while has_chunks {
        let line = line(from)?;
        let size = u64::from_str_radix(line.trim(), 16)?;
        io::copy(&mut line.as_bytes().chain(from.take(size + 2)), to)?;
        has_chunks = size > 0;
    }
    Ok(to.flush()?)
}

fn line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    if from.read_line(&mut line)? == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(line) }
}
