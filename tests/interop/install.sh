#!/usr/bin/env bash
# Installs the real, unmodified AgenticROS into FOLDER, unless it is already there.
# Its npm package has only the TypeScript of its parts, and workspace dependencies that
# `npm install` cannot resolve, so it is unpacked and transpiled here.
set -euo pipefail
version=0.5.9
source=$(cd "$(dirname "$0")" && pwd)
target=${1:?usage: install.sh FOLDER}

stamp=$(cat "$source/install.sh" "$source/package-lock.json" | cksum)
if [ "$(cat "$target/stamp" 2>/dev/null)" = "$stamp" ]; then exit 0; fi

mkdir -p "$target"
cd "$target"
cp "$source/package.json" "$source/package-lock.json" .
npm ci --silent --no-audit --no-fund
tar -xzf "$(npm pack --silent "agenticros@$version")"

for part in core ros-camera agenticros agenticros-claude-code agenticros-gemini; do
  sources=package/runtime/packages/$part
  name=$(node -p "require('./$sources/package.json').name")
  mkdir -p "node_modules/$name"
  cp "$sources/package.json" "node_modules/$name/"
  rm -rf "$sources/src/__tests__"
  node_modules/.bin/esbuild "$sources/src/**/*.ts" --outbase="$sources/src" \
    --outdir="node_modules/$name/dist" --platform=node --format=esm --log-level=error
done
echo "$stamp" >stamp
