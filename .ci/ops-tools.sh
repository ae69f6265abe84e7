#!/bin/sh
# Installs what is missing of the programs that the tests of deploy/, of the
# runbooks and of webhooks use. It needs root, and Debian's packages.
set -eu

packages=
need() { command -v "$1" >/dev/null || packages="$packages $2"; }
need curl curl
need jq jq
need ps procps
need python3 python3
need ruby ruby
need systemd-analyze systemd
need promtool prometheus
need docker-compose docker-compose
[ -n "$packages" ] || exit 0

export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for package in $packages; do
	if [ "$package" = prometheus ]; then
		# Only the checker is wanted, and installing the package would start a server.
		chmod 755 "$work"
		(cd "$work" && apt-get download -qq prometheus && dpkg-deb -x prometheus_*.deb files)
		install "$work/files/usr/bin/promtool" /usr/local/bin/promtool
	else
		apt-get install -qq -y --no-install-recommends "$package"
	fi
done
