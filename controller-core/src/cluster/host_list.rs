//! A list of hosts, as Go reads `NO_PROXY`.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use ipnet::IpNet;

/// Addresses, CIDRs, `*`, and names with an optional port, with commas between them.
#[derive(Clone, Debug, Default)]
pub struct HostList(Arc<str>);

impl HostList {
    /// An entry that cannot be read covers nothing.
    pub fn lenient(text: &str) -> Self {
        Self(text.to_lowercase().into())
    }

    /// `host` is a name or an address. Nothing is resolved.
    pub fn covers(&self, host: &str, port: u16) -> bool {
        let host = host.trim_matches(['[', ']']).to_lowercase();
        let address = host.parse().ok().map(|address: IpAddr| address.to_canonical());
        self.entries().any(|entry| covers(entry, &host, address, port))
    }

    fn entries(&self) -> impl Iterator<Item = &str> {
        self.0.split(',').map(str::trim).filter(|entry| !entry.is_empty())
    }
}

impl FromStr for HostList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let list = Self::lenient(text);
        if let Some(entry) = list.entries().find(|entry| !is_well_formed(entry)) {
            return Err(format!("{entry:?} is no host; write a name or an address, with an optional port, or a CIDR"));
        }
        Ok(list)
    }
}

fn is_well_formed(entry: &str) -> bool {
    let (name, port) = entry.split_once(':').unwrap_or((entry, "0"));
    let name = name.strip_prefix("*.").unwrap_or(name);
    let is_name = !name.is_empty() && name.chars().all(|each| each.is_ascii_alphanumeric() || "._-".contains(each));
    (is_name && port.parse::<u16>().is_ok())
        || entry == "*"
        || entry.parse::<IpNet>().is_ok()
        || entry.parse::<IpAddr>().is_ok()
        || entry.parse::<SocketAddr>().is_ok()
}

fn covers(entry: &str, host: &str, address: Option<IpAddr>, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Some(address) = address {
        return entry.parse().is_ok_and(|network: IpNet| network.contains(&address))
            || entry.parse() == Ok(address)
            || entry.parse() == Ok(SocketAddr::new(address, port));
    }
    let (name, only_port) = entry.split_once(':').unwrap_or((entry, ""));
    let is_below = |domain: &str| !domain.is_empty() && host.ends_with(&format!(".{domain}"));
    let has_name = match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => is_below(domain),
        None => host == name || is_below(name),
    };
    has_name && (only_port.is_empty() || only_port.parse() == Ok(port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_entry_is_refused_by_name() {
        assert!("*, *.a.example,b.example:8443,192.0.2.0/24,::1,".parse::<HostList>().is_ok());
        for entry in ["https://a.example", "a.example b.example", "192.0.2.0/33", "a.example:port"] {
            assert!(format!("a.example,{entry}").parse::<HostList>().unwrap_err().contains(entry));
        }
    }
}
