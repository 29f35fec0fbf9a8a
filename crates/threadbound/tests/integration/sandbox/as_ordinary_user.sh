#!/bin/sh
# A cargo runner for root: runs the test program as `nobody`, from copies that this user can read.
set -eu
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
build=$(dirname "$(dirname "$1")")
mkdir "$copy/examples"
cp "$1" "$copy/tests"
cp "$build/threadbound" "$copy"
cp "$build/examples/scripted-agent" "$copy/examples"
chown -R nobody "$copy"
shift
cd "$copy"
REAL_SANDBOX_BINARY=$copy/threadbound setpriv --reuid=nobody --regid=nogroup --clear-groups ./tests "$@"
