#!/usr/bin/env bash
# Puts a current Level Zero loader in $XPROF_BPF_CACHE/ze-loader. Debian 12's is from 2022, and
# lacks the calls that today's SYCL launches with.
set -euo pipefail
: "${XPROF_BPF_CACHE:?run this through scripts/test setup}"

version=1.33.1
folder=$XPROF_BPF_CACHE/ze-loader
[ ! -e "$folder/lib/libze_loader.so.$version" ] || exit 0

if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "warning: no Level Zero loader $version: micromamba, mamba and conda are not installed." >&2
  echo "Its tests will be skipped, which fails in CI. Install micromamba, and run" \
    "scripts/test setup again." >&2
  exit 0
fi
printf '\n== Installing the Level Zero loader %s\n' "$version" >&2
rm -rf "$folder"
"$conda" create -q -y -p "$folder" --override-channels -c conda-forge "level-zero=$version" >&2
