# shellcheck shell=bash
# What .ci/run and .ci/release share: the environment, the tools, and steps that run side by side.

export AWS_EC2_METADATA_DISABLED=true SAM_CLI_TELEMETRY=0
export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_DEFAULT_REGION=us-east-1
# Nothing is edited between builds, and no core is idle. So what speeds up the next build, or spreads
# a crate over several cores, only costs time. A panic says where it was even with no debug info.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_CODEGEN_UNITS=1 CARGO_PROFILE_DEV_DEBUG=false
export PATH="$PWD/target/tools/bin:$PATH"

logs=target/ci
rm -rf "$logs"
mkdir -p "$logs"

# Each has its process id and its name.
steps=()
end_the_steps() {
  local step
  for step in "${steps[@]}"; do kill -- "-${step% *}" 2>/dev/null || true; done
}
trap end_the_steps EXIT

# timed NAME COMMAND...
timed() (
  began=$SECONDS
  "${@:2}"
  times >"$logs/$1.cpu"
  # The second line has the user and system time of its children, as in "1m2.5s 0m3.1s".
  cpu=$(awk -F '[ms ]' 'NR == 2 { printf "%d", 60 * ($1 + $4) + $2 + $5 }' "$logs/$1.cpu")
  printf '%-16s %6d %6d %6d\n' "$1" "$began" "$((SECONDS - began))" "$cpu" >>"$logs/times"
)

# begin NAME COMMAND...
begin() {
  # As a process group of its own, all of it can be ended, and its tests can be sent signals.
  set -m
  timed "$@" </dev/null >"$logs/$1.log" 2>&1 &
  steps+=("$! $1")
  set +m
}

# Waits for the steps that have begun, shows what each printed, and exits if any has failed.
finish() {
  local step failed=()
  for step in "${steps[@]}"; do
    wait "${step% *}" || failed+=("${step#* }")
    printf '\n== %s\n' "${step#* }"
    cat "$logs/${step#* }.log"
  done
  steps=()
  ((${#failed[@]} == 0)) || { echo "== failed: ${failed[*]}" && exit 1; }
}

show_times() {
  printf '\n%-16s %6s %6s %6s\n' "== seconds" began took CPU
  sort --numeric-sort --key 2 "$logs/times"
  printf '%-16s %6d %6d\n' all 0 "$SECONDS"
}

install_tools() {
  python3 -m venv target/tools
  # It takes seconds over what takes pip a minute.
  target/tools/bin/pip install --quiet uv==0.14.0
  local install=(uv pip install --quiet --system-certs)
  "${install[@]}" --python target/tools --requirement .ci/tools.txt "$@"
  # A second environment, because these and the SAM CLI need different versions of boto3.
  python3 -m venv --without-pip target/peers
  "${install[@]}" --python target/peers --requirement .ci/peers.txt \
    --reinstall-package tidegate infra/helpers/python/
  [[ -x target/actionlint/bin/actionlint ]] ||
    micromamba create --quiet --yes --prefix "$PWD/target/actionlint" --channel conda-forge actionlint=1.7.12
  npm ci --prefix tests --ignore-scripts --no-audit --no-fund
  if ! command -v "${CHROMIUM:-chromium}"; then
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" apt-get -qq install --no-install-recommends chromium fonts-dejavu-core >/dev/null
  fi
}

# Into folders of its own, so that nobody deploys what was built for a test.
package() {
  sam build --config-file "$PWD/infra/samconfig.toml" --build-dir target/ci/sam
  infra/release/bundle x86_64 target/ci/bundle
}

# python_tests FOLDER
python_tests() {
  target/peers/bin/python -m unittest discover --verbose --top-level-directory tests --start-directory "$1"
}
