//! The proxy's two decisions: whether a host may be requested, and then whether an address of it may be connected to.
//! A name is resolved only after the first, since a DNS query is itself a way to send data.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::address::is_public;
use super::host::{Endpoint, Host};
use super::pattern::HostPattern;

/// The part of the policy that a session replaces while its agent runs. Applying it twice changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostRules {
    /// From `allowedHosts`.
    pub listed: Vec<HostPattern>,
    /// Allowed by a user, for this turn or for the project.
    pub approved: Vec<Host>,
    pub denied: Vec<Host>,
    /// A connection to any other host waits for new rules. If `false`, it is refused.
    pub can_ask: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProxyPolicy {
    /// The preset's own.
    pub model_hosts: Vec<HostPattern>,
    /// The endpoints of base URLs and MCP servers that the operator configured. They may resolve to private addresses.
    pub services: Vec<HostPattern>,
    pub rules: HostRules,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Ask,
    Refuse(Refusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    PrivateAddress,
    Denied,
    CannotAsk,
}

/// Completes "The sandbox refused HOST: …".
impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::PrivateAddress => {
                "its address is private, loopback or link-local, and is not listed in acp.sandbox.allowedHosts"
            }
            Self::Denied => "access to it was denied for this turn",
            Self::CannotAsk => "it is not in acp.sandbox.allowedHosts, and no approval can be requested now",
        })
    }
}

impl HostRules {
    pub(crate) fn allows(&self, endpoint: &Endpoint) -> bool {
        self.approved.contains(&endpoint.host) || self.listed.iter().any(|pattern| pattern.matches(endpoint))
    }
}

impl ProxyPolicy {
    pub fn decide(&self, endpoint: &Endpoint) -> Decision {
        let addresses = endpoint.host.resolve_statically();
        if addresses.is_some_and(|addresses| !addresses.iter().any(|address| self.allows_address(endpoint, *address))) {
            return Decision::Refuse(Refusal::PrivateAddress);
        }
        let is_listed_address =
            matches!(endpoint.host, Host::Address(address) if self.lists_address(address, endpoint.port));
        let is_fixed = self.model_hosts.iter().chain(&self.services).any(|pattern| pattern.matches(endpoint));
        if is_fixed || is_listed_address || self.rules.allows(endpoint) {
            Decision::Allow
        } else if self.rules.denied.contains(&endpoint.host) {
            Decision::Refuse(Refusal::Denied)
        } else if self.rules.can_ask {
            Decision::Ask
        } else {
            Decision::Refuse(Refusal::CannotAsk)
        }
    }

    /// `address` is one that `endpoint` resolves to. No approval makes a private address reachable.
    pub fn allows_address(&self, endpoint: &Endpoint, address: IpAddr) -> bool {
        is_public(address)
            || self.services.iter().any(|pattern| pattern.matches(endpoint))
            || self.lists_address(address, endpoint.port)
    }

    /// The allowed endpoints on the host's loopback. Clients bypass a proxy for these, so their ports are forwarded.
    pub fn list_loopback_endpoints(&self) -> Vec<Endpoint> {
        self.services.iter().chain(&self.rules.listed).filter_map(HostPattern::get_loopback_endpoint).collect()
    }

    fn lists_address(&self, address: IpAddr, port: u16) -> bool {
        self.services.iter().chain(&self.rules.listed).any(|pattern| pattern.lists_address(address, port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRIVATE: Decision = Decision::Refuse(Refusal::PrivateAddress);

    fn parse_all<T: std::str::FromStr<Err = String>>(entries: &str) -> Vec<T> {
        entries.split_whitespace().map(|entry| entry.parse().unwrap()).collect()
    }

    fn create_policy(listed: &str, approved: &str) -> ProxyPolicy {
        let (listed, approved, denied) = (parse_all(listed), parse_all(approved), parse_all("denied.example"));
        ProxyPolicy {
            model_hosts: parse_all("model.example:443"),
            services: parse_all("llm.internal:8443 127.0.0.1:4000"),
            rules: HostRules { listed, approved, denied, can_ask: true },
        }
    }

    fn parse_endpoint(authority: &str) -> Endpoint {
        Endpoint::from_url(&format!("https://{authority}")).unwrap()
    }

    #[test]
    fn unlisted_host_asks_only_while_a_user_can_be_asked() {
        let mut policy = create_policy("listed.example", "approved.example");
        for authority in ["model.example", "llm.internal:8443", "listed.example:22", "approved.example:80"] {
            assert_eq!(policy.decide(&parse_endpoint(authority)), Decision::Allow, "{authority}");
        }
        for authority in ["other.example", "model.example:22", "llm.internal", "a.approved.example", "1.0.0.0"] {
            assert_eq!(policy.decide(&parse_endpoint(authority)), Decision::Ask, "{authority}");
        }
        assert_eq!(policy.decide(&parse_endpoint("denied.example")), Decision::Refuse(Refusal::Denied));
        policy.rules.can_ask = false;
        assert_eq!(policy.decide(&parse_endpoint("other.example")), Decision::Refuse(Refusal::CannotAsk));
    }

    #[test]
    fn private_address_is_refused_without_a_prompt_even_if_approved() {
        let policy = create_policy("*.localhost", "localhost 127.0.0.1 10.0.0.1");
        for authority in
            ["127.0.0.1", "0x7f.1", "[::ffff:a00:1]", "[::1]", "0", "2852039166", "localhost", "a.localhost"]
        {
            assert_eq!(policy.decide(&parse_endpoint(authority)), PRIVATE, "{authority}");
        }
    }

    #[test]
    fn literal_entry_allows_only_its_address_and_port() {
        let policy = create_policy("10.0.0.1:5432 localhost:11434", "");
        for authority in ["10.0.0.1:5432", "[::ffff:10.0.0.1]:5432", "localhost:11434", "[::1]:11434", "127.1:4000"] {
            assert_eq!(policy.decide(&parse_endpoint(authority)), Decision::Allow, "{authority}");
        }
        for authority in ["10.0.0.1:22", "10.0.0.2:5432", "127.0.0.2:11434", "localhost:22"] {
            assert_eq!(policy.decide(&parse_endpoint(authority)), PRIVATE, "{authority}");
        }
    }

    #[test]
    fn name_reaches_a_private_address_only_if_that_is_listed_or_the_name_is_a_service() {
        let policy = create_policy("listed.example 10.0.0.2", "approved.example");
        let allows =
            |authority, address: &str| policy.allows_address(&parse_endpoint(authority), address.parse().unwrap());
        for authority in ["model.example", "listed.example", "approved.example"] {
            assert!(allows(authority, "1.0.0.0") && allows(authority, "10.0.0.2"), "{authority}");
            for address in ["10.0.0.1", "127.0.0.1", "::ffff:169.254.169.254", "fe80::1"] {
                assert!(!allows(authority, address), "{authority} at {address}");
            }
        }
        assert!(allows("llm.internal:8443", "10.0.0.1"));
    }

    #[test]
    fn only_loopback_entries_with_a_port_are_forwarded() {
        let endpoints =
            create_policy("localhost:1234 127.0.0.1 10.0.0.1:80 a.example:80", "").list_loopback_endpoints();
        assert_eq!(endpoints, ["127.0.0.1:4000", "localhost:1234"].map(parse_endpoint));
    }
}
