# shellcheck shell=bash disable=SC2154
# Pull requests on a real Gitea, and the GitHub simulator against GitHub's OpenAPI description.

need bwrap bubblewrap
need git git
need micromamba micromamba
install_agents
cached from_npm @octokit/openapi@24.0.0 ajv@8.21.0 ajv-formats@3.0.1
export REAL_OPENAPI_MODULES=$installed/node_modules
cached from_conda_forge gitea=1.25.5 git-lfs=3.7.1
export REAL_FORGE_BIN=$installed/env/bin

cargo build --locked --workspace --example scripted-agent --test forge
PATH=$REAL_FORGE_BIN:$PATH on_loopback_only cargo test --frozen --workspace --test forge -- "$@"
