//! Which addresses a download may connect to.
//!
//! The agent's Pod reaches much that a bundle's author may not, and an answer can end up in an object that they read.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use ipnet::Ipv4Net;
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::cluster::downstream::Downstream;
use crate::cluster::host_list::HostList;

/// The metadata services that are not link-local: Alibaba's, Azure's second, and those of AWS and Google over IPv6.
const METADATA_V4: [Ipv4Addr; 2] = [Ipv4Addr::new(100, 100, 100, 200), Ipv4Addr::new(168, 63, 129, 16)];
const METADATA_V6: [[u16; 2]; 2] = [[0xfd00, 0xec2], [0xfd20, 0xce]];
/// Beside loopback and RFC 1918. Some clusters put their Pods in the last two.
const PRIVATE_V4: [Ipv4Net; 5] = [
    Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 8),
    Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 0, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15),
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 3),
];
/// Where a proxy resolves all names, nothing may answer the agent.
const LOOKUP_LIMIT: Duration = Duration::from_secs(3);

/// By default, everything.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// For a tenant: the private hosts that are open to it.
    tenant_hosts: Option<HostList>,
    refuses_metadata: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum AddressRefusal {
    #[error("a bundle may not read from a link-local or metadata address")]
    Metadata,
    #[error(
        "a bundle with a tenant's account may not read from a loopback or private address; \
         an operator can allow the host with --tenant-hosts (MOORING_TENANT_HOSTS)"
    )]
    Private,
}

impl Reach {
    /// Of a bundle that is deployed as `account`. Any account but the agent's own is a tenant's.
    pub fn of(account: &Downstream, tenant_hosts: &HostList) -> Self {
        if account.impersonated().is_some() { Self::of_tenant(tenant_hosts) } else { Self::default() }
    }

    pub(super) fn of_tenant(hosts: &HostList) -> Self {
        Self { tenant_hosts: Some(hosts.clone()), refuses_metadata: true }
    }

    pub(super) fn without_metadata(&self) -> Self {
        Self { refuses_metadata: true, ..self.clone() }
    }

    pub fn is_tenant(&self) -> bool {
        self.tenant_hosts.is_some()
    }

    fn admit(&self, host: &str, address: IpAddr, port: u16) -> Result<(), AddressRefusal> {
        let address = canonical(address);
        if self.refuses_metadata && is_metadata(address) {
            return Err(AddressRefusal::Metadata);
        }
        let is_open = |hosts: &HostList| hosts.covers(host, port) || hosts.covers(&address.to_string(), port);
        match &self.tenant_hosts {
            Some(hosts) if is_private(address) && !is_open(hosts) => Err(AddressRefusal::Private),
            _ => Ok(()),
        }
    }

    /// Judges what the [`Resolver`] never sees: an address in the URL, and a name that is left to a proxy.
    pub(super) async fn admit_url(&self, url: &Url, has_proxy: bool) -> Result<(), AddressRefusal> {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        if let Ok(address) = host.trim_matches(['[', ']']).parse() {
            return self.admit(host, address, port);
        }
        if has_proxy
            && self.is_tenant()
            && let Ok(Ok(mut found)) = tokio::time::timeout(LOOKUP_LIMIT, tokio::net::lookup_host((host, 0))).await
        {
            return found.try_for_each(|each| self.admit(host, each.ip(), port));
        }
        Ok(())
    }

    pub(super) fn resolver_for(&self, url: &Url, proxy: Option<Url>) -> Resolver {
        Resolver { reach: self.clone(), port: url.port_or_known_default().unwrap_or_default(), proxy }
    }
}

/// Judges the very addresses that are then connected to.
pub(super) struct Resolver {
    reach: Reach,
    port: u16,
    /// The operator has chosen it, so it may have any address.
    proxy: Option<Url>,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let is_proxy = self.proxy.as_ref().is_some_and(|proxy| proxy.host_str() == Some(name.as_str()));
        let (reach, port) = (if is_proxy { Reach::default() } else { self.reach.clone() }, self.port);
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            found.iter().try_for_each(|each| reach.admit(name.as_str(), each.ip(), port))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// The IPv4 address, if this one stands for it: mapped, compatible, or by NAT64 or 6to4.
fn canonical(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        _ if v6.is_loopback() => address,
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address,
    }
}

fn is_metadata(address: IpAddr) -> bool {
    let is_listed = |v6: Ipv6Addr| METADATA_V6.iter().any(|network| v6.segments().starts_with(network));
    match address {
        IpAddr::V4(v4) => v4.is_link_local() || METADATA_V4.contains(&v4),
        IpAddr::V6(v6) => v6.is_unicast_link_local() || is_listed(v6),
    }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_private() || PRIVATE_V4.iter().any(|network| network.contains(&v4)),
        // All public addresses lie in 2000::/3.
        IpAddr::V6(v6) => v6.segments()[0] >> 13 != 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn judge(reach: &Reach, host: &str) -> Option<AddressRefusal> {
        reach.admit_url(&format!("http://{host}/").parse().unwrap(), false).await.err()
    }

    #[tokio::test]
    async fn an_address_is_known_in_any_spelling() {
        let (tenant, admin) = (Reach::of_tenant(&HostList::default()), Reach::default().without_metadata());
        let private = "127.0.0.1 2130706433 0 10.0.0.9 172.31.0.9 192.168.0.9 100.64.0.9 240.0.0.9 \
            [::] [::1] [fd12::9] [fec0::9] [::ffff:10.0.0.9] [::10.0.0.9] [64:ff9b::10.0.0.9] [2002:a00:9::]";
        for (hosts, for_tenant, for_admin) in [
            (private, Some(AddressRefusal::Private), None),
            (
                "169.254.0.9 0xa9fe0009 [::ffff:169.254.0.9] [fe80::9]",
                Some(AddressRefusal::Metadata),
                Some(AddressRefusal::Metadata),
            ),
            ("192.0.2.1 172.32.0.9 100.128.0.9 [2001:db8::9] [64:ff9b::192.0.2.1] git.example", None, None),
        ] {
            for host in hosts.split(' ') {
                assert_eq!((judge(&tenant, host).await, judge(&admin, host).await), (for_tenant, for_admin), "{host}");
            }
        }
    }

    #[test]
    fn a_host_is_allowed_by_name_address_or_network() {
        let reach = Reach::of_tenant(&"git.example:8443, 10.1.0.0/16,[fd12::9]:80,169.254.0.0/16".parse().unwrap());
        for (host, address, port, is_admitted) in [
            ("git.example", "10.0.0.9", 8443, true),
            ("git.example", "10.0.0.9", 443, false),
            ("other.example", "10.0.0.9", 8443, false),
            ("other.example", "::ffff:10.1.0.9", 443, true),
            ("other.example", "fd12::9", 80, true),
            ("git.example", "169.254.0.9", 8443, false),
        ] {
            assert_eq!(reach.admit(host, address.parse().unwrap(), port).is_ok(), is_admitted, "{host} {address}");
        }
    }

    #[tokio::test]
    async fn a_name_that_is_left_to_a_proxy_is_looked_up_first() {
        let (tenant, url) = (Reach::of_tenant(&HostList::default()), "http://localhost/".parse().unwrap());
        assert_eq!(tenant.admit_url(&url, true).await, Err(AddressRefusal::Private));
    }
}
