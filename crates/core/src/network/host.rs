//! Host names and addresses in one canonical form, so that every spelling of a host compares equal.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 253;
pub(super) const LOCALHOST: &str = "localhost";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Host {
    /// Lowercase ASCII, without a trailing dot.
    Name(String),
    /// Never IPv4-mapped.
    Address(IpAddr),
}

impl Host {
    /// Returns the addresses of a host that needs no DNS query: an address, or a name under `localhost` (RFC 6761).
    pub fn resolve_statically(&self) -> Option<Vec<IpAddr>> {
        match self {
            Self::Address(address) => Some(vec![*address]),
            Self::Name(name) if name.rsplit('.').next() == Some(LOCALHOST) => {
                Some(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
            }
            Self::Name(_) => None,
        }
    }
}

/// Parses the host of a URL, in which `0x7f.1` and `2130706433` are IPv4 addresses.
impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let host = match text.parse().map(url::Host::Ipv6).or_else(|_| url::Host::parse(text)) {
            Ok(url::Host::Ipv4(address)) => Some(Self::Address(address.into())),
            Ok(url::Host::Ipv6(address)) => Some(Self::Address(address.to_canonical())),
            Ok(url::Host::Domain(name)) => Some(name.strip_suffix('.').unwrap_or(&name))
                .filter(|name| name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label))
                .map(|name| Self::Name(name.into())),
            Err(_) => None,
        };
        host.ok_or_else(|| "expected a host name or an IP address".into())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => formatter.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(formatter, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
        }
    }
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Host> for String {
    fn from(host: Host) -> Self {
        host.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// Returns `None` unless `url` has a host, and a port or a scheme with a default port.
    pub fn from_url(url: &str) -> Option<Self> {
        let url = url::Url::parse(url).ok()?;
        Some(Self { host: url.host_str()?.parse().ok()?, port: url.port_or_known_default()? })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonicalize(text: &str) -> Option<String> {
        text.parse::<Host>().ok().map(String::from)
    }

    #[test]
    fn every_spelling_of_an_address_is_that_address() {
        let spellings = "127.0.0.1 127.0.0.1. 127.1 2130706433 0x7f000001 0x7F.1 0177.0.0.1 %31%32%37.0.0.1 １２７。0.0.1 \
            [::ffff:127.0.0.1] [::FFFF:7f00:1] ::ffff:7f00:1";
        for spelling in spellings.split_whitespace() {
            assert_eq!(canonicalize(spelling).as_deref(), Some("127.0.0.1"), "{spelling}");
        }
        assert_eq!(canonicalize("0:0:0:0:0:0:0:1").as_deref(), Some("[::1]"));
    }

    #[test]
    fn names_are_lowercase_ascii() {
        assert_eq!(canonicalize("API.Example.COM.").as_deref(), Some("api.example.com"));
        assert_eq!(canonicalize("bücher.example").as_deref(), Some("xn--bcher-kva.example"));
    }

    #[test]
    fn malformed_hosts_are_rejected() {
        let too_long = "a.".repeat(127) + "a";
        let hosts = ["", ".", "a..b", "a b", "a`b", "*.a", "a/b", "a@b", "a:1", "a\0", "1.2.3.4.5", "[fe80::1%eth0]"];
        for text in hosts.into_iter().chain([&*too_long]) {
            assert_eq!(canonicalize(text), None, "{text:?}");
        }
    }

    #[test]
    fn endpoint_of_a_url_has_its_default_port() {
        let parse = |url| Endpoint::from_url(url).map(|endpoint| endpoint.to_string());
        assert_eq!(parse("https://user:key@Models.example/v1").as_deref(), Some("models.example:443"));
        assert_eq!(parse("http://[::1]:8080").as_deref(), Some("[::1]:8080"));
        assert_eq!(parse("models.example"), None);
    }
}
