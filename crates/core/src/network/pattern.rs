//! An entry of `allowedHosts`.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::host::{Endpoint, Host, LOCALHOST};

/// `HOST` or `*.DOMAIN`, with an optional `:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    host: Host,
    /// Matches the names below `host`, and not `host` itself.
    is_wildcard: bool,
    /// `None` matches every port.
    port: Option<u16>,
}

impl HostPattern {
    pub(super) fn matches(&self, endpoint: &Endpoint) -> bool {
        let matches_host = match (&self.host, &endpoint.host) {
            (Host::Name(domain), Host::Name(name)) if self.is_wildcard => {
                name.strip_suffix(domain.as_str()).is_some_and(|prefix| prefix.ends_with('.'))
            }
            (expected, actual) => expected == actual,
        };
        matches_host && self.matches_port(endpoint.port)
    }

    /// Whether it lists `address` literally. `localhost` counts as `127.0.0.1` and `::1`.
    pub(super) fn lists_address(&self, address: IpAddr, port: u16) -> bool {
        self.matches_port(port) && self.list_addresses().contains(&address.to_canonical())
    }

    /// Returns the endpoint that it names, if that is one port on loopback.
    pub(super) fn get_loopback_endpoint(&self) -> Option<Endpoint> {
        let port = self.port.filter(|_| self.list_addresses().iter().any(IpAddr::is_loopback))?;
        Some(Endpoint { host: self.host.clone(), port })
    }

    fn list_addresses(&self) -> Vec<IpAddr> {
        match &self.host {
            Host::Name(name) if name != LOCALHOST || self.is_wildcard => Vec::new(),
            host => host.resolve_statically().unwrap_or_default(),
        }
    }

    fn matches_port(&self, port: u16) -> bool {
        self.port.is_none_or(|expected| expected == port)
    }
}

impl From<Endpoint> for HostPattern {
    fn from(Endpoint { host, port }: Endpoint) -> Self {
        Self { host, is_wildcard: false, port: Some(port) }
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (is_wildcard, rest) = text.strip_prefix("*.").map_or((false, text), |rest| (true, rest));
            let has_port = !rest.ends_with(']') && rest.parse::<Ipv6Addr>().is_err();
            let (host, port) = match rest.rsplit_once(':').filter(|_| has_port) {
                Some((host, port)) => (host, Some(port.parse::<NonZeroU16>().ok()?.get())),
                None => (rest, None),
            };
            let host = host.parse().ok().filter(|host| !is_wildcard || matches!(host, Host::Name(_)))?;
            Some(Self { host, is_wildcard, port })
        };
        parse().ok_or_else(|| {
            format!("invalid host {text:?}: expected a name, `*.DOMAIN` or an IP address, with an optional `:PORT`")
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", if self.is_wildcard { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_match(pattern: &str, url: &str) -> bool {
        pattern.parse::<HostPattern>().unwrap().matches(&Endpoint::from_url(url).unwrap())
    }

    #[test]
    fn wildcard_matches_whole_labels_below_its_domain() {
        assert!(is_match("*.example.com", "https://a.b.example.com"));
        for url in ["https://example.com", "https://badexample.com", "https://a.example.com.test"] {
            assert!(!is_match("*.example.com", url), "{url}");
        }
    }

    #[test]
    fn port_is_matched_only_if_given() {
        assert!(is_match("example.com", "http://example.com:22") && is_match("example.com:443", "https://example.com"));
        assert!(!is_match("example.com:443", "http://example.com"));
    }

    #[test]
    fn patterns_round_trip() {
        for text in ["example.com", "*.example.com:443", "10.0.0.1:5432", "[::1]", "[fd00::1]:80"] {
            assert_eq!(text.parse::<HostPattern>().unwrap().to_string(), text);
        }
        assert_eq!("fd00::1:80".parse::<HostPattern>().unwrap().to_string(), "[fd00::1:80]");
    }

    #[test]
    fn malformed_patterns_are_rejected() {
        for text in ["", "*", "*.", "a.*", "*.10.0.0.1", "https://a", "a/b", "a:", "a:0", "a:65536", "10.0.0.0/8"] {
            assert!(text.parse::<HostPattern>().is_err(), "{text:?}");
        }
    }
}
