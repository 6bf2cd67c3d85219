#!/usr/bin/env bash
# Installs each helper as docs/frameworks.md says to, from a package and from a git URL, and uses it
# outside the checkout. The git URL gives what is committed.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# An older npm ignores a git URL's path.
npm=(npx --yes npm@11.19.1 --silent)
"${npm[@]}" pack "$root/infra/helpers/js"
for source in "$scratch"/tidegate-*.tgz "git+file://$root#path:infra/helpers/js"; do
  app=$(mktemp -d -p .)
  "${npm[@]}" install --prefix "$app" --no-audit --no-fund "$source"
  test "$(ls "$app/node_modules")" = tidegate
  test -s "$app/node_modules/tidegate/index.d.ts" && test -s "$app/node_modules/tidegate/LICENSE-MIT" || exit 1
  use='runGated({}, () => console.log("ran"))'
  test "$(cd "$app" && node --input-type=module --eval "import { runGated } from 'tidegate'; $use")" = ran
  test "$(cd "$app" && node --no-warnings --eval "const { runGated } = require('tidegate'); $use")" = ran
done

python3 -m venv python
pip=(python/bin/pip --quiet --disable-pip-version-check)
"${pip[@]}" wheel "$root/infra/helpers/python"
for source in tidegate-*.whl "git+file://$root#subdirectory=infra/helpers/python"; do
  site=$(mktemp -d -p .)
  "${pip[@]}" install --target "$site" "$source"
  test "$(cd "$site" && echo *)" = "tidegate $(cd "$site" && echo tidegate-*.dist-info)"
  test -f "$site/tidegate/py.typed"
  test "$(PYTHONPATH=$site python/bin/python -c $'import tidegate\nwith tidegate.run_gated({}): print("ran")')" = ran
done

echo "install the helpers: 4 passed, 0 failed"
