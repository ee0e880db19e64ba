//! Loopback ports that parallel tests, also of other test processes, never pick twice.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// A TCP port that stays ours while servers on it stop and start.
///
/// The claim is a UDP socket of the same number, which the kernel frees when we end. The numbers lie below those that
/// Linux hands to outgoing connections.
pub struct Port {
    number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let claim = |number| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim: claim })
        };
        (0..1000).find_map(|_| claim(fastrand::u16(12_000..30_000))).expect("a loopback port is free")
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}

/// Shows `127.0.0.1:<number>`.
impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "127.0.0.1:{}", self.number)
    }
}
