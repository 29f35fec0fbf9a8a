#!/usr/bin/env bash
# Smoke-tests the threadbound installed under the prefix $1, with an empty HOME. Run by `.ci/real install`.
set -euo pipefail
prefix=$1
home=$(mktemp -d)
threadbound() { env -i HOME="$home" PATH="$prefix/bin:/usr/bin:/bin" threadbound "$@"; }
trap 'threadbound stop >/dev/null; rm -r "$home"' EXIT
trap 'echo "In $prefix, this failed: $BASH_COMMAND" >&2' ERR
cd "$home"

[[ $(threadbound --version) == "threadbound "[0-9]* ]]
[[ $(echo hello | threadbound chat demo) == *hello* ]]

# `cargo install` installs only the binary.
if [[ -d $prefix/share ]]; then
  install -D "$prefix/share/doc/threadbound/deploy/config.example.toml" .config/threadbound/config.toml
  grep -q 'Permission is hereby granted' "$prefix/share/doc/threadbound/THIRD-PARTY-LICENSES"
  [[ $(bash -c 'source "$0" && complete -p threadbound' "$prefix/share/bash-completion/completions/threadbound") ]]
  # systemd resolves a relative ExecStart only in the system directories.
  sed "s|^ExecStart=|&$prefix/bin/|" "$prefix/lib/systemd/user/threadbound.service" >threadbound.service
  grep -qx KillMode=process threadbound.service
  [[ -z $(XDG_RUNTIME_DIR=$home systemd-analyze --user verify ./threadbound.service 2>&1) ]]
fi

mkfifo log
threadbound serve 2>log &
exec 3<log
grep -q 'The gateway is ready' <&3
link=$(threadbound console 2>/dev/null)
[[ $(curl --fail --silent --noproxy '*' "${link%#*}") == *'<title>threadbound'* ]]
echo "ok $prefix"
