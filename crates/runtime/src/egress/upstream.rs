//! The proxy that the operator's environment names, through which this one connects.

use std::collections::BTreeMap;

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use threadbound_core::network::Endpoint;

const VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

pub(crate) fn is_proxy_variable(name: &str) -> bool {
    VARIABLES.iter().any(|variable| variable.eq_ignore_ascii_case(name))
}

pub(crate) struct Upstream(Matcher);

impl Upstream {
    /// The error names a variable whose proxy cannot be used. It omits the value, which may hold a password.
    pub(crate) fn from_env(env: &BTreeMap<String, String>) -> Result<Self, String> {
        let find_variable = |name: &str| {
            let names = [name.to_owned(), name.to_ascii_lowercase()];
            names.iter().find_map(|name| env.get_key_value(name).filter(|(_, value)| !value.is_empty()))
        };
        let find_proxy = |name: &str| match find_variable(name).or_else(|| find_variable("ALL_PROXY")) {
            Some((name, url)) if !is_http_proxy(url) => Err(format!("`{name}` is not the URL of an `http://` proxy")),
            variable => Ok(variable.map(|(_, url)| url.clone()).unwrap_or_default()),
        };
        let excluded_hosts = find_variable("NO_PROXY").map(|(_, hosts)| hosts.clone()).unwrap_or_default();
        let builder = Matcher::builder().http(find_proxy("HTTP_PROXY")?).https(find_proxy("HTTPS_PROXY")?);
        Ok(Self(builder.no(excluded_hosts).build_lossy()))
    }

    /// `scheme` is `https` for a tunnel.
    pub(super) fn select_proxy(&self, scheme: &str, endpoint: &Endpoint) -> Option<Intercept> {
        self.0.intercept(&format!("{scheme}://{endpoint}").parse().ok()?)
    }
}

fn is_http_proxy(url: &str) -> bool {
    let proxy =
        Matcher::builder().http(url.to_owned()).build_lossy().intercept(&Uri::from_static("http://host.invalid"));
    proxy.is_some_and(|proxy| proxy.uri().scheme_str() == Some("http"))
}
