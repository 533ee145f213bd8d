//! Classification of IP addresses as public or private.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The reachability of an address, from the least restricted to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AddressClass {
    Public,
    Private,
    /// The range of cloud metadata services, which serve credentials.
    LinkLocal,
}

impl AddressClass {
    pub fn from_ip(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self::from_ipv4(address),
            IpAddr::V6(address) => Self::from_ipv6(address),
        }
    }

    fn from_ipv4(address: Ipv4Addr) -> Self {
        let [first, second, ..] = address.octets();
        let is_shared = first == 100 && (64..128).contains(&second);
        if address.is_link_local() {
            Self::LinkLocal
        } else if address.is_loopback() || address.is_private() || is_shared || first == 0 || first >= 224 {
            Self::Private
        } else {
            Self::Public
        }
    }

    fn from_ipv6(address: Ipv6Addr) -> Self {
        match address.segments() {
            // NAT64 and the old IPv4-compatible form, which covers `::` and `::1`, end in an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0, 0, 0, 0, 0, 0, ..] => {
                Self::from_ipv4((address.to_bits() as u32).into())
            }
            _ if address.is_unicast_link_local() => Self::LinkLocal,
            _ if address.is_unique_local() || address.is_multicast() => Self::Private,
            _ => Self::Public,
        }
    }
}

/// Parses a URL's host as an IP address. Returns `None` for a domain name.
pub fn parse_ip_literal(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

/// Returns the public suffix of `host` with one more label, or `host` itself if it is an IP address or a public suffix.
pub fn get_registrable_domain(host: &str) -> &str {
    psl::domain_str(host).filter(|_| parse_ip_literal(host).is_none()).unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_class(hosts: &str, expected: AddressClass) {
        hosts
            .split(' ')
            .for_each(|host| assert_eq!(AddressClass::from_ip(parse_ip_literal(host).unwrap()), expected, "{host}"));
    }

    #[test]
    fn private_ranges_are_recognized_in_every_notation() {
        assert_class("203.0.113.2 100.128.0.1 172.32.0.1 [2001:db8::1] [64:ff9b::203.0.113.2]", AddressClass::Public);
        assert_class("127.0.0.1 0.0.0.0 10.1.1.1 172.31.0.1 192.168.0.1 100.64.0.1", AddressClass::Private);
        assert_class("[::1] [::] [fd00::1] [::ffff:127.0.0.1] [64:ff9b::10.0.0.1]", AddressClass::Private);
        assert_class("169.254.0.1 [fe80::1] [::ffff:169.254.0.1]", AddressClass::LinkLocal);
    }
}
