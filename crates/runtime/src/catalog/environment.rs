//! Filters the gateway's environment for an agent: only allowlisted variables, and never a gateway secret.

use std::collections::BTreeMap;

pub(super) type Variables = BTreeMap<String, String>;

pub(super) const DEFAULT_ALLOWLIST: &str = "PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE LC_* XDG_* \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS";

/// Passed even if `acp.envAllowlist` omits them.
pub(super) const TELEMETRY_OPT_OUTS: [&str; 2] = ["DO_NOT_TRACK", "DISABLE_TELEMETRY"];

pub(super) fn filter_by_allowlist<'a>(env: &Variables, patterns: impl Iterator<Item = &'a str> + Clone) -> Variables {
    let is_allowed = |name: &str| {
        patterns
            .clone()
            .any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix)))
    };
    env.iter().filter(|(name, _)| is_allowed(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}
