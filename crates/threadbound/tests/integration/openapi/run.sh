#!/usr/bin/env bash
# Runs schemathesis against a temporary gateway that allows only the demo agent. Run by `.ci/real openapi`.
set -euo pipefail

schemathesis_config=$(realpath "$(dirname "$0")/schemathesis.toml")
address=127.0.0.1:7400
temp_directory=$(mktemp -d)
mkdir "$temp_directory/home" "$temp_directory/work"
git init --quiet "$temp_directory/work"
cd "$temp_directory/work"
export HOME=$temp_directory/home THREADBOUND_CONFIG=$temp_directory/config.toml no_proxy=127.0.0.1
cat >"$THREADBOUND_CONFIG" <<CONFIG
gateway.listen = "$address"
acp.defaultAgent = "demo"
acp.allowedAgents = ["demo"]
acp.controlPlane.storePath = "$temp_directory/state/threadbound.db"
CONFIG

threadbound serve 2>"$temp_directory/gateway.log" &
trap 'threadbound stop >/dev/null; wait; rm -rf "$temp_directory"' EXIT
curl --silent --output /dev/null --retry 30 --retry-delay 1 --retry-connrefused "http://$address/"
token=$(threadbound token create schemathesis --scope admin)

# Seed data for non-empty responses: a completed turn with an approval, a schedule, and a pending approval.
threadbound spawn --label known --approve demo approve >/dev/null
threadbound schedule add --session known 2h hello >/dev/null
threadbound prompt --no-wait known approve >/dev/null

cd "$temp_directory"
run_schemathesis() {
  schemathesis --config-file "$schemathesis_config" run "http://$address/openapi.json" \
    --header "Authorization: Bearer $token" "$@"
}
# Run GET first and close/delete last, so the session exists. Skip /stream (never ends) and /stop (stops the gateway).
run_schemathesis --include-method GET --exclude-path-regex '/stream$' "$@"
run_schemathesis --include-method POST --exclude-path-regex '/(stop|close|delete)$' "$@"
run_schemathesis --include-path-regex '/(close|delete)$' "$@"

if grep panicked gateway.log; then
  exit 1
fi
