#!/bin/sh
# Puts conda-forge's build of the pinned golangci-lint in bin/, if micromamba is at hand.
# Otherwise make lint compiles it, which takes two minutes longer.
set -eu
cd "$(dirname "$0")/.."

command -v micromamba >/dev/null || exit 0
version=$(sed -n 's|.*golangci/golangci-lint/v2 v\([0-9.]*\).*|\1|p' .ci/lint/go.mod)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if micromamba create -q -y -p "$work/env" --override-channels -c conda-forge "golangci-lint=$version"; then
	install -D "$work/env/bin/golangci-lint" bin/golangci-lint
else
	echo "golangci-lint $version could not be installed, so it will be compiled" >&2
fi
