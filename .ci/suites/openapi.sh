# shellcheck shell=bash disable=SC2154
# schemathesis generates requests from the OpenAPI document, and validates the gateway's responses against it.

need python3 python3-venv
need curl curl
need git git
cached from_pypi schemathesis==4.32.5

# Building an example enables the same features as the tests, so their build artifacts are reused.
cargo build --locked --workspace --bin threadbound --example scripted-agent
PATH=${CARGO_TARGET_DIR:-$PWD/target}/debug:$installed/bin:$PATH on_loopback_only crates/threadbound/tests/integration/openapi/run.sh "$@"
