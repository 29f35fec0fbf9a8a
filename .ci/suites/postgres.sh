# shellcheck shell=bash disable=SC2154
# The store's suite, the crash simulator and fleets of gateways, on a real PostgreSQL. Each test starts a server.

install_postgres
need git git
need openssl openssl
[[ -e /etc/ssl/certs/ca-certificates.crt ]] || need update-ca-certificates ca-certificates

cargo build --locked --workspace --example scripted-agent --test postgres --test platforms
on_loopback_only "${as_before[@]}" cargo test --frozen --workspace --test postgres -- "$@"
[[ $# -gt 0 ]] || THREADBOUND_TEST_STORE=postgres on_loopback_only "${as_before[@]}" \
  cargo test --frozen --workspace --test platforms conformance::discord::
