# shellcheck shell=bash
# What an agent can and cannot reach under bubblewrap and Landlock, as root and as an ordinary user.

need bwrap bubblewrap
need curl curl
need git git
need npm npm
need python3 python3-venv

cargo build --locked --workspace --example scripted-agent --test sandbox
run_tests=(cargo test --frozen --workspace --test sandbox -- "$@")
on_loopback_only "${run_tests[@]}"
if [[ $EUID -eq 0 ]]; then
  # Root's toolchains may be in its home directory.
  export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$PWD/crates/threadbound/tests/integration/sandbox/as_ordinary_user.sh
  on_loopback_only "${run_tests[@]}" --skip _project_installs_
else
  on_loopback_only unshare --map-user="$EUID" --map-group="$(id -g)" "${run_tests[@]}"
fi
