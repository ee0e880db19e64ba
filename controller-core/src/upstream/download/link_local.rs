//! Keeps a bundle from the addresses at which a cloud hands out the node's credentials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

pub const REFUSAL: &str = "a bundle may not read from a link-local or metadata address";
/// The metadata services that are not link-local: Alibaba's, and those of AWS and Google over IPv6.
const ALIBABA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
const V6_NETWORKS: [[u16; 2]; 2] = [[0xfd00, 0xec2], [0xfd20, 0xce]];

fn is_refused(address: IpAddr) -> bool {
    let is_metadata = |v6: Ipv6Addr| V6_NETWORKS.iter().any(|network| v6.segments().starts_with(network));
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_link_local() || v4 == ALIBABA,
        IpAddr::V6(v6) => v6.is_unicast_link_local() || is_metadata(v6),
    }
}

/// An address in a URL never reaches the resolver.
pub fn is_named_by(url: &Url) -> bool {
    url.host_str().is_some_and(|host| host.trim_matches(['[', ']']).parse().is_ok_and(is_refused))
}

/// Checks the very addresses that are then connected to.
pub struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if found.iter().any(|each| is_refused(each.ip())) {
                return Err(REFUSAL.into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_local_address_is_known_in_any_spelling() {
        let is_named = |host| is_named_by(&format!("http://{host}/").parse().unwrap());
        for host in ["169.254.0.9", "0xa9fe0009", "[::ffff:169.254.0.9]", "[fe80::9]"] {
            assert!(is_named(host), "{host}");
        }
        for host in ["127.0.0.1", "192.0.2.1", "git.example"] {
            assert!(!is_named(host), "{host}");
        }
    }
}
