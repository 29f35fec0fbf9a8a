# shellcheck shell=bash disable=SC2154
# Type-checks and lints the workspace, with its tests, for macOS. Nothing is linked or run.

target=aarch64-apple-darwin
need micromamba micromamba
cached from_conda_forge rust=1.96.0 rust-std-x86_64-unknown-linux-gnu=1.96.0 "rust-std-$target=1.96.0"
export PATH=$installed/env/bin:$PATH CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}/macos CARGO_INCREMENTAL=0

# Only a linker needs the C code of SQLite and ring, and compiling it would need Apple's SDK. So SQLite's build script
# just copies its bindings, and ring's is skipped by an override of its `links` key.
export LIBSQLITE3_SYS_USE_PKG_CONFIG=1
ring_version=$(cargo pkgid --locked ring | sed 's/.*@//')
skip_ring="target.$target.ring_core_${ring_version//./_}_.rustc-link-lib=[]"

cargo clippy --config "$skip_ring" --locked --workspace --all-targets --target "$target" "$@" -- -D warnings
