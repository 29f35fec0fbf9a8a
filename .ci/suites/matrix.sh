# shellcheck shell=bash disable=SC2154
# The conformance suite and the Matrix-specific scenarios, on a real Synapse. The users' encryption is matrix-nio's.

need python3 python3-venv
# The last release on libolm. Later ones use vodozemac, as the bot does.
cached from_pypi 'matrix-nio[e2e]==0.25.2' python-olm==3.2.16
export REAL_NIO_PYTHON=$installed/bin/python
cached from_pypi matrix-synapse==1.163.2

cargo build --locked --workspace --example scripted-agent --test synapse
REAL_SYNAPSE=$installed/bin/synapse_homeserver on_loopback_only \
  cargo test --frozen --workspace --test synapse -- "$@"
