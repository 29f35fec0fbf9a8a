# shellcheck shell=bash
# The manual's links and examples: its shell blocks are run by bash, against the Discord simulator.

need curl curl
need git git

cargo build --locked --workspace --example scripted-agent --test docs
on_loopback_only cargo test --frozen --workspace --test docs -- "$@"
