#!/usr/bin/env bash
# A private PostgreSQL server for the tests, on loopback, in a temporary directory.
#
#   LOGD_TEST_POSTGRES=$(.ci/postgres.sh start) && export LOGD_TEST_POSTGRES
#   go test ./client/sqlsink
#   .ci/postgres.sh stop
#
# "start" prints the server's URL, and first installs Debian's package if no server
# is found. "stop" ends the one that LOGD_TEST_POSTGRES names, and deletes its files.
set -euo pipefail

fail() {
	echo "postgres.sh: $*" >&2
	exit 1
}

find_programs() {
	local initdb
	initdb=$(command -v initdb || printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
	[ -x "$initdb" ] && bin=$(dirname "$initdb")
}

install() {
	command -v apt-get >/dev/null || fail "install PostgreSQL, and put its initdb on the PATH"
	local root=(env DEBIAN_FRONTEND=noninteractive)
	[ "$(id -u)" = 0 ] || root=(sudo "${root[@]}")
	"${root[@]}" apt-get update -q
	"${root[@]}" apt-get install -qy --no-install-recommends postgresql
}

# The server refuses to run as root.
server() {
	if [ "$(id -u)" = 0 ]; then
		(cd / && runuser -u postgres -- "$bin/$1" "${@:2}")
	else
		"$bin/$1" "${@:2}"
	fi
}

start() {
	find_programs || { install >&2 && find_programs; } || fail "PostgreSQL could not be installed"
	dir=$(mktemp -d /tmp/logd-postgres.XXXXXXXX)
	trap 'rm -rf "$dir"' EXIT
	local password port
	password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
	echo "$password" >"$dir/password"
	[ "$(id -u)" != 0 ] || chown -R postgres "$dir"
	server initdb -D "$dir/data" -U logd --pwfile "$dir/password" -A scram-sha-256 -E UTF8 --no-locale --no-sync >/dev/null
	# These ports are below those that the system hands out. One may be taken.
	for _ in 1 2 3 4 5; do
		port=$((20000 + RANDOM % 10000))
		if server pg_ctl start -w -D "$dir/data" -l "$dir/log" \
			-o "-h 127.0.0.1 -p $port -c unix_socket_directories= -c fsync=off -c max_connections=300" >/dev/null; then
			trap - EXIT
			# The directory's name rides along, for "stop".
			echo "postgres://logd:$password@127.0.0.1:$port/postgres?sslmode=disable&application_name=${dir##*/}"
			return
		fi
	done
	cat "$dir/log" >&2
	fail "the server did not start"
}

stop() {
	[[ ${LOGD_TEST_POSTGRES:-} =~ application_name=(logd-postgres\.[A-Za-z0-9]+)$ ]] ||
		fail "LOGD_TEST_POSTGRES does not name a server that this script started"
	dir=/tmp/${BASH_REMATCH[1]}
	find_programs || fail "pg_ctl is missing"
	if server pg_ctl status -D "$dir/data" >/dev/null 2>&1; then
		server pg_ctl stop -w -m immediate -D "$dir/data" >/dev/null
	fi
	rm -rf "$dir"
}

case ${1:-} in
start | stop) "$1" ;;
*) fail "usage: postgres.sh start | stop" ;;
esac
