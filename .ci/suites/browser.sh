# shellcheck shell=bash disable=SC2154
# The console in real Chromium, after its scripts have been linted and type-checked.

need npm npm
need git git
need chromium chromium
need bwrap bubblewrap
install_agents
cached from_npm playwright-core@1.64.1 axe-core@4.14.2 typescript@7.1.2 @types/node@24.19.3 oxlint@1.100.0 prettier@3.10.3
REAL_CHROMIUM=$(command -v chromium)
export REAL_CHROMIUM REAL_PLAYWRIGHT=$installed
PATH=$installed/node_modules/.bin:$PATH

# Imports resolve relative to the importing file, so check a copy of the scripts next to node_modules.
check_scripts() (
  copy=$(mktemp -d "$installed/check.XXXXXX")
  trap 'rm -r "$copy"' EXIT
  cp -r crates/gateway/src/api/console/assets crates/threadbound/tests/integration/browser "$copy"
  cd "$copy" || exit
  shopt -s globstar
  strictly=(--noEmit --strict --allowJs --checkJs --skipLibCheck --target esnext)
  prettier --print-width 120 --check assets/**/*.{js,ts,css} browser/*.mjs
  oxlint --deny-warnings assets/**/*.js browser/*.mjs
  tsc "${strictly[@]}" --module preserve assets/**/*.{js,ts}
  tsc "${strictly[@]}" --module nodenext --types node browser/*.mjs
)

check_scripts
oxlint --deny-warnings crates/threadbound/tests/integration/forge/*.cjs
node --test crates/threadbound/tests/integration/browser/*.test.mjs
cargo build --locked --workspace --example scripted-agent --test browser
on_loopback_only cargo test --frozen --workspace --test browser -- "$@"
