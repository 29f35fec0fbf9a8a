# shellcheck shell=bash disable=SC2154
# Debian's Prometheus checks the alert rules, scrapes the gateway and evaluates the dashboard's queries.

# Extract the package instead of installing it, which would start a server.
from_debian() {
  [[ $EUID -ne 0 ]] || run_apt update
  (cd "$1" && run_apt download "${@:2}" && for deb in ./*.deb; do dpkg-deb -x "$deb" .; done)
}

need dpkg-deb dpkg
cached from_debian 'prometheus=2.42.*'

"$installed/usr/bin/promtool" check rules --lint-fatal deploy/prometheus-alerts.yml
"$installed/usr/bin/promtool" test rules deploy/prometheus-alerts.test.yml

cargo build --locked --workspace --example scripted-agent --test prometheus
REAL_PROMETHEUS_BIN=$installed/usr/bin on_loopback_only \
  cargo test --frozen --workspace --test prometheus -- "$@"
