#!/bin/sh
# Installs Chromium for the console's tests if it is missing, which needs root and
# Debian's packages. Then it checks the console's JSDoc types.
set -eu
cd "$(dirname "$0")/.."

packages=
command -v chromium >/dev/null || packages="chromium fonts-dejavu-core"
command -v npm >/dev/null || packages="$packages npm"
if [ -n "$packages" ]; then
	apt-get update -qq
	# shellcheck disable=SC2086 # It is a list.
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $packages
fi

npm exec --yes --package typescript@5.9.3 -- tsc --project httpapi/internal/console
