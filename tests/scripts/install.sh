#!/usr/bin/env bash
# Gets Tidegate in each of the ways that a stranger would, and uses it outside the checkout.
# The git URL gives what is committed.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Unoptimised and in one directory, so that the builds share what they can.
export CARGO_TARGET_DIR="$root/target/install" CARGO_PROFILE_DEV_DEBUG=false
cd "$scratch"

echo "From a git URL"
cargo install --quiet --locked --debug --git "file://$root" --root from-git tidegate-cli
from-git/bin/tidegate demo

echo "From the packages"
libraries=(tidegate-core tidegate-runtime tidegate)
cargo package --quiet --locked --no-verify --allow-dirty --manifest-path "$root/Cargo.toml" \
  "${libraries[@]/#/--package=}" --package=tidegate-cli
version=$(from-git/bin/tidegate --version | cut -d ' ' -f 2)
for package in "${libraries[@]}" tidegate-cli; do
  tar --extract --touch --file "$CARGO_TARGET_DIR/package/$package-$version.crate"
  test -s "$package-$version/LICENSE-MIT" && test -s "$package-$version/LICENSE-APACHE" || exit 1
done
# The libraries are not published. Only their own entries in the lock file have to change.
{
  printf '\n[patch.crates-io]\n'
  for library in "${libraries[@]}"; do
    echo "$library.path = \"../$library-$version\""
  done
} >>"tidegate-cli-$version/Cargo.toml"
# With the profiles that the first install had, its dependencies are not built again.
sed --quiet '/^\[profile/,$p' "$root/Cargo.toml" >>"tidegate-cli-$version/Cargo.toml"
cargo fetch --quiet --manifest-path "tidegate-cli-$version/Cargo.toml"
cargo install --quiet --locked --debug --path "tidegate-cli-$version" --root from-package
from-package/bin/tidegate demo

echo "A new crate with the hello-world bot"
cargo new --quiet --lib --vcs none my-bot
cd my-bot
cargo add --quiet --git "file://$root" tidegate
cp "$root/functions/examples/hello/bot.rs" src/lib.rs
mkdir src/bin
for function in ingress worker sweeper; do
  sed 's/tidegate_functions/my_bot/' "$root/functions/src/bin/$function.rs" >"src/bin/$function.rs"
done
cargo build --quiet
# With no settings, a function names what it lacks.
{ env -i "$CARGO_TARGET_DIR/debug/worker" || true; } | grep -q COUNTERS_TABLE

echo "install: 3 passed, 0 failed"
