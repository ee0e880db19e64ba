//! The line between an agent and its manager: a TCP relay that can fail.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::bottleneck::Bottleneck;
use crate::host::lock;

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Up,
    Cut,
    Hung,
    Closed,
}

struct Connection {
    agent: TcpStream,
    manager: TcpStream,
    /// Once set, all that either side sends is lost, its closing included.
    lost: AtomicBool,
}

#[derive(Default)]
struct State {
    mode: Mode,
    connections: Vec<Arc<Connection>>,
    bottleneck: Option<Arc<Bottleneck>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    bytes: AtomicU64,
}

pub struct Link {
    port: u16,
    shared: Arc<Shared>,
}

impl Link {
    /// Relays to a port on loopback.
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port is free");
        let link = Self { port: listener.local_addr().expect("it is bound").port(), shared: Arc::default() };
        let shared = Arc::clone(&link.shared);
        thread::spawn(move || {
            for agent in listener.incoming().flatten() {
                let mut state = lock(&shared.state);
                match state.mode {
                    Mode::Closed => return,
                    Mode::Cut => {}
                    Mode::Up | Mode::Hung => connect(&shared, &mut state, agent, target),
                }
            }
        });
        link
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn server(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.close_all(Mode::Cut);
    }

    /// Passes nothing on, and closes nothing. As behind a router that lost its table, no connection that was open
    /// during a hang ever works again.
    pub fn hang(&self) {
        let mut state = lock(&self.shared.state);
        state.mode = Mode::Hung;
        for connection in &state.connections {
            connection.lost.store(true, SeqCst);
        }
    }

    /// Makes it thin for the connections that are opened from now on.
    pub fn narrow(&self, kbit_per_second: u32, round_trip: Duration) {
        lock(&self.shared.state).bottleneck = Some(Arc::new(Bottleneck::new(kbit_per_second, round_trip)));
    }

    /// Lets new connections through.
    pub fn restore(&self) {
        lock(&self.shared.state).mode = Mode::Up;
    }

    /// All that was relayed so far, in both directions.
    pub fn bytes(&self) -> u64 {
        self.shared.bytes.load(SeqCst)
    }

    fn close_all(&self, mode: Mode) {
        let mut state = lock(&self.shared.state);
        state.mode = mode;
        for connection in state.connections.drain(..) {
            let _ = connection.agent.shutdown(Shutdown::Both);
            let _ = connection.manager.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close_all(Mode::Closed);
        // Wakes the listener, so that it sees the mode.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn connect(shared: &Arc<Shared>, state: &mut State, agent: TcpStream, target: u16) {
    let Ok(manager) = TcpStream::connect((Ipv4Addr::LOCALHOST, target)) else { return };
    let connection = Arc::new(Connection { agent, manager, lost: AtomicBool::new(state.mode == Mode::Hung) });
    // Forgets those whose two pumps have ended.
    state.connections.retain(|connection| Arc::strong_count(connection) > 1);
    state.connections.push(Arc::clone(&connection));
    for outward in [true, false] {
        let (shared, connection) = (Arc::clone(shared), Arc::clone(&connection));
        let bottleneck = state.bottleneck.clone();
        thread::spawn(move || pump(&connection, outward, &shared.bytes, bottleneck.as_deref()));
    }
}

fn pump(connection: &Connection, outward: bool, bytes: &AtomicU64, bottleneck: Option<&Bottleneck>) {
    let Connection { agent, manager, lost } = connection;
    let (mut from, mut to) = if outward { (agent, manager) } else { (manager, agent) };
    let _ = to.set_nodelay(true);
    let admit = |count: usize| {
        let arrives = !lost.load(SeqCst);
        bytes.fetch_add(if arrives { count as u64 } else { 0 }, SeqCst);
        arrives
    };
    if let Some(bottleneck) = bottleneck {
        bottleneck.relay(from, to, outward, admit);
    } else {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if admit(count) && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
    }
    if !lost.load(SeqCst) {
        let _ = to.shutdown(Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, ErrorKind};

    use super::*;

    fn link_to_an_echo() -> Link {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Link::to(listener.local_addr().unwrap().port());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                thread::spawn(move || io::copy(&mut &stream, &mut &stream));
            }
        });
        link
    }

    fn dial(link: &Link) -> TcpStream {
        TcpStream::connect(("127.0.0.1", link.port())).unwrap()
    }

    fn echo(mut stream: &TcpStream) -> io::Result<()> {
        stream.write_all(b"ping")?;
        stream.read_exact(&mut [0; 4])
    }

    #[test]
    fn a_cut_ends_old_and_new_connections_until_it_is_restored() {
        let link = link_to_an_echo();
        let old = dial(&link);
        echo(&old).unwrap();
        link.cut();
        assert!(echo(&old).is_err() && echo(&dial(&link)).is_err());
        link.restore();
        echo(&dial(&link)).unwrap();
        assert_eq!(link.bytes(), 16);
    }

    #[test]
    fn a_narrowed_link_takes_at_least_its_round_trip_and_the_time_of_its_bytes() {
        let link = link_to_an_echo();
        link.narrow(256, Duration::from_millis(200));
        let (mut stream, start) = (dial(&link), std::time::Instant::now());
        stream.write_all(&vec![7; 16_000]).unwrap();
        stream.read_exact(&mut vec![0; 16_000]).unwrap();
        assert!(start.elapsed() >= Duration::from_millis(600), "{:?}", start.elapsed());
    }

    #[test]
    fn a_connection_that_hung_stays_open_and_silent_after_the_link_is_back() {
        let link = link_to_an_echo();
        let old = dial(&link);
        echo(&old).unwrap();
        link.hang();
        link.restore();
        old.set_read_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
        assert_eq!(echo(&old).unwrap_err().kind(), ErrorKind::WouldBlock);
        echo(&dial(&link)).unwrap();
    }
}
