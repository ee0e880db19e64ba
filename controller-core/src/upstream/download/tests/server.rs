//! A scripted HTTP server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub authorization: String,
    pub range: String,
    pub if_none_match: String,
    pub accept_encoding: String,
}

pub struct Reply {
    head: String,
    body: Box<dyn Read>,
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self::status(200).header("Content-Length", &body.len().to_string()).body(std::io::Cursor::new(body))
    }

    pub fn status(code: u16) -> Self {
        Self { head: format!("HTTP/1.1 {code} X\r\nConnection: close\r\n"), body: Box::new(std::io::empty()) }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { head: format!("{}{name}: {value}\r\n", self.head), ..self }
    }

    pub fn body(self, body: impl Read + 'static) -> Self {
        Self { body: Box::new(body), ..self }
    }
}

pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(script: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        Self::with_tls(None, script)
    }

    pub fn with_tls(tls: Option<Arc<ServerConfig>>, script: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = server.requests.clone();
        let answer = move |request: Request| {
            requests.lock().unwrap().push(request.clone());
            script(&request)
        };
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                // Clients hang up early on purpose.
                let _ = match &tls {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket), &answer),
                    None => serve(socket, &answer),
                };
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(mut socket: impl Read + Write, answer: &impl Fn(Request) -> Reply) -> std::io::Result<()> {
    let lines = BufReader::new(&mut socket).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let lines = lines.collect::<Result<Vec<_>, _>>()?;
    let target = lines.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned();
    let [authorization, range, if_none_match, accept_encoding] =
        ["authorization: ", "range: ", "if-none-match: ", "accept-encoding: "]
            .map(|name| lines.iter().filter_map(|line| line.strip_prefix(name)).collect());
    let mut reply = answer(Request { target, authorization, range, if_none_match, accept_encoding });
    write!(socket, "{}\r\n", reply.head)?;
    std::io::copy(&mut reply.body, &mut socket)?;
    socket.flush()
}
