//! What makes a link thin: one rate for each direction, which all connections share, and a delay.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::host::lock;

/// Connections take turns in pieces of this size.
const PIECE: usize = 4096;
/// A sleep that ends late by up to this much costs the link nothing.
const SLACK: Duration = Duration::from_millis(50);

pub(super) struct Bottleneck {
    bytes_per_second: u32,
    delay: Duration,
    /// When each direction has sent all that it was given.
    free_at: [Mutex<Instant>; 2],
}

impl Bottleneck {
    pub fn new(kbit_per_second: u32, round_trip: Duration) -> Self {
        let free_at = [(); 2].map(|()| Mutex::new(Instant::now()));
        Self { bytes_per_second: kbit_per_second * 125, delay: round_trip / 2, free_at }
    }

    /// Relays until either side closes. `admit` hears the size of each piece, and says whether it is to arrive.
    pub fn relay(&self, mut from: &TcpStream, mut to: &TcpStream, outward: bool, admit: impl Fn(usize) -> bool) {
        // Or loopback's buffers would take in minutes of this link's traffic, and hide it from the sender.
        let _ = rustix::net::sockopt::set_socket_recv_buffer_size(from, 64 << 10);
        thread::scope(|scope| {
            let (depart, in_flight) = mpsc::channel::<(Instant, Vec<u8>)>();
            scope.spawn(move || {
                for (arrival, piece) in in_flight {
                    thread::sleep(arrival.saturating_duration_since(Instant::now()));
                    if to.write_all(&piece).is_err() {
                        let _ = from.shutdown(Shutdown::Both);
                    }
                }
            });
            let mut buffer = [0; PIECE];
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                if admit(count) {
                    let _ = depart.send((self.send(outward, count) + self.delay, buffer[..count].to_vec()));
                }
            }
        });
    }

    /// Returns once the bytes have left, with that moment.
    fn send(&self, outward: bool, bytes: usize) -> Instant {
        let sent = {
            let mut free_at = lock(&self.free_at[usize::from(outward)]);
            let begins = Instant::now().checked_sub(SLACK).map_or(*free_at, |earliest| earliest.max(*free_at));
            *free_at = begins + Duration::from_secs(bytes as u64) / self.bytes_per_second;
            *free_at
        };
        thread::sleep(sent.saturating_duration_since(Instant::now()));
        sent
    }
}
