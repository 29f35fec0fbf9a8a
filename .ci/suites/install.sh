# shellcheck shell=bash
# Tests each installation method outside the checkout.

need curl curl
need dpkg-shlibdeps dpkg-dev
need git git
need systemd-analyze systemd

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

licences_allow_a_binary_under_ours() {
  local allowed='0BSD|Apache-2.0|BSD-[23]-Clause|ISC|MIT|MIT-0|MPL-2.0\+?|Unicode-3.0|Zlib'
  # For an OR expression, one allowed licence is sufficient.
  ! cargo tree --locked --edges normal --prefix none --no-dedupe --format '{l}' | sed 's/ AND /\n/g' | sort -u |
    grep -vE "(^|[ (/])($allowed)($|[ )/])"
}

# The working tree's files, including uncommitted changes. A published crate has only the files of its package.
list_source_files() {
  local manifest directory
  git ls-files ':!crates'
  git ls-files crates/testkit
  for manifest in $(git ls-files 'crates/*/Cargo.toml' ':!crates/testkit'); do
    directory=$(dirname "$manifest")
    cargo package --locked --allow-dirty --quiet --list --manifest-path "$manifest" | sed "s|^|$directory/|"
  done
}

mkdir "$scratch/source"
list_source_files | tar --create --ignore-failed-read --warning=no-failed-read --files-from - |
  tar --extract --directory "$scratch/source"
git -C "$scratch/source" init --quiet
git -C "$scratch/source" add --all
git -C "$scratch/source" -c user.name=CI -c user.email=ci@example.org commit --quiet --message Snapshot

licences_allow_a_binary_under_ours
# Verifying each crate alone would compile the dependencies several times. The install below builds the same files once.
cargo package --locked --allow-dirty --quiet --no-verify --workspace --exclude threadbound-testkit
cargo install --locked --debug --quiet --root "$scratch/git" --git "file://$scratch/source" threadbound
# The release profile takes half an hour of CPU time. Set PACKAGE_PROFILE=release to test it.
PACKAGE_PROFILE=${PACKAGE_PROFILE:-dev} deploy/package "$scratch/dist"

mkdir -p "$scratch/archive" "$scratch/deb/var/lib/dpkg"
tar --extract --strip-components 1 --file "$scratch"/dist/*.tar.gz --directory "$scratch/archive"
# The package is installed into a separate root, so its dependencies are checked against the host separately.
dpkg-checkbuilddeps -d "$(dpkg-deb --field "$scratch"/dist/*.deb Depends)" /dev/null
dpkg=(env PATH="$PATH:/usr/sbin:/sbin" dpkg --root "$scratch/deb" --log /dev/null --force-not-root --force-depends)
"${dpkg[@]}" --install "$scratch"/dist/*.deb

for prefix in "$scratch"/{archive,deb/usr,git}; do
  on_loopback_only crates/threadbound/tests/integration/install/try.sh "$prefix"
done

"${dpkg[@]}" --purge threadbound
test ! -e "$scratch/deb/usr"
