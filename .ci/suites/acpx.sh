# shellcheck shell=bash disable=SC2154
# The oldest and newest supported acpx versions, running the scripted agent.

need bwrap bubblewrap
need curl curl
install_acpx
cargo build --locked --workspace --example scripted-agent --test acpx
on_loopback_only cargo test --frozen --workspace --test acpx -- "$@"
