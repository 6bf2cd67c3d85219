#!/usr/bin/env bash
# Installs each helper as docs/frameworks.md says to, from a package and from a git URL, and uses it
# outside the checkout. The git URL gives what is committed.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

packed=$(npm pack --silent "$root/infra/helpers/js")
for source in "$scratch/$packed" "git+file://$root"; do
  app=$(mktemp -d -p .)
  npm install --prefix "$app" --no-audit --no-fund "$source"
  installed=$app/node_modules/tidegate
  test "$(ls "$app/node_modules")" = tidegate
  test "tidegate-$(node --print "require('$installed/package.json').version").tgz" = "$packed"
  test -s "$installed/$(node --print "require('$installed/package.json').types")"
  test -s "$installed/LICENSE-MIT"
  use='startGated({}, () => console.log("ran"))'
  test "$(cd "$app" && node --input-type=module --eval "import { startGated } from 'tidegate'; $use")" = ran
  test "$(cd "$app" && node --no-warnings --eval "const { startGated } = require('tidegate'); $use")" = ran
done

python3 -m venv python
pip=(python/bin/pip --quiet --disable-pip-version-check)
"${pip[@]}" wheel "$root/infra/helpers/python"
for source in tidegate-*.whl "git+file://$root#subdirectory=infra/helpers/python"; do
  site=$(mktemp -d -p .)
  "${pip[@]}" install --target "$site" "$source"
  test "$(cd "$site" && echo *)" = "tidegate $(cd "$site" && echo tidegate-*.dist-info)"
  test -f "$site/tidegate/py.typed"
  test "$(PYTHONPATH=$site python/bin/python -c 'import tidegate; tidegate.start_gated({}, lambda: print("ran"))')" = ran
done

echo "install the helpers: 4 passed, 0 failed"
