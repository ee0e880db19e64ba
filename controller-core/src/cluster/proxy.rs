//! The proxy variables, read as Go reads them, since they were written for Fleet's agent.
//!
//! kube and reqwest each have rules of their own, which differ from Go's in ports, wildcards and leading dots.

use std::net::IpAddr;

use super::host_list::HostList;

/// The proxy's URL for a request, if it needs one.
pub fn from_environment(scheme: &str, host: &str, port: Option<u16>) -> Option<String> {
    choose(scheme, host, port, |name| std::env::var(name).ok())
}

fn choose(scheme: &str, host: &str, port: Option<u16>, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let read = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|set| !set.is_empty());
    let (proxy, usual_port) = if scheme == "https" { (read("HTTPS_PROXY")?, 443) } else { (read("HTTP_PROXY")?, 80) };
    let (host, port) = (host.trim_matches(['[', ']']).to_lowercase(), port.unwrap_or(usual_port));
    let address = host.parse().ok().map(|address: IpAddr| address.to_canonical());
    let is_local = host == "localhost" || address.is_some_and(|address| address.is_loopback());
    let exceptions = HostList::lenient(&read("NO_PROXY").unwrap_or_default());
    if is_local || exceptions.covers(&host, port) {
        return None;
    }
    Some(if proxy.contains("://") { proxy } else { format!("http://{proxy}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (exceptions, host, is_direct) in [
            ("", "hub.example", false),
            ("", "localhost", true),
            ("", "[::1]", true),
            ("other.example, HUB.example ,", "hub.example", true),
            ("hub.example", "api.hub.example", true),
            ("hub.example", "myhub.example", false),
            (".hub.example", "hub.example", false),
            ("*.hub.example", "api.hub.example", true),
            ("hub.example:443", "hub.example", true),
            ("hub.example:6443", "hub.example", false),
            ("not/a/network,192.0.2.9/24", "192.0.2.1", true),
            ("192.0.2.1:443", "192.0.2.1", true),
            ("192.0.2.1:80,2.1", "192.0.2.1", false),
            ("2001:db8::/32", "[2001:db8::1]", true),
            ("a,*", "192.0.2.1", true),
        ] {
            let proxy = choose("https", host, None, |name| match name {
                "https_proxy" => Some("proxy.example:3128".into()),
                "no_proxy" => Some(exceptions.into()),
                _ => Some(String::new()),
            });
            assert_eq!(proxy.as_deref(), (!is_direct).then_some("http://proxy.example:3128"), "{exceptions}: {host}");
        }
    }
}
