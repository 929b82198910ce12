#!/usr/bin/env bash
# Installs the crate that `cargo package` builds, deletes its source, and uses the binary from
# another folder. It uses the dependencies that `cargo test` has built, and can run beside the tests.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$checkout/target}
scratch=$(mktemp -d)
build=$(mktemp -d "$target/package.XXXXXX")
screen() { tmux -u -f /dev/null -S "$scratch/tmux" "$@"; }
trap 'screen kill-server 2>/dev/null || true; rm -rf "$scratch" "$build"' EXIT

cargo package --manifest-path "$checkout/Cargo.toml" --locked --allow-dirty --no-verify --target-dir "$scratch"
tar -xmzf "$scratch"/package/reins-*.crate -C "$scratch"
# A target folder of its own keeps the install from replacing the binary that the tests are using.
mkdir "$build/debug"
cp -al "$target"/debug/{.fingerprint,build,deps} "$build/debug"
cargo install --locked --debug --path "$scratch"/reins-*/ --root "$scratch" --target-dir "$build"
rm -rf "$scratch"/reins-*/ "$scratch/package"
cd "$scratch"
export REINS_HOME=$scratch/home

shows() {
  for _ in $(seq 600); do
    if grep -qF -- "$1" <<<"$(screen capture-pane -p -e)"; then return; fi
    sleep 0.1
  done
  echo "the packaged demo never showed: $1" >&2
  screen capture-pane -p >&2
  return 1
}
screen new -d -x 80 -y 24 env -u NO_COLOR bin/reins demo --theme dark
shows "patrol the aisles"
shows "48;5;234m"
screen send-keys ":theme light" Enter
shows "48;5;231m"
screen kill-server

bash "$checkout/tests/interop/install.sh" "$target/tmp/agenticros"
REINS_BINARY=$scratch/bin/reins AGENTICROS_FOLDER=$target/tmp/agenticros \
  node --test --test-reporter=spec "$checkout/tests/interop/watching.test.mjs"
