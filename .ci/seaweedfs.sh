#!/usr/bin/env bash
# A private S3 server for the tests, SeaweedFS, on loopback, in a temporary directory.
#
#   LOGD_TEST_S3=$(.ci/seaweedfs.sh start) && export LOGD_TEST_S3
#   go test ./internal/archive/...
#   .ci/seaweedfs.sh stop
#
# "start" prints the server's URL, with its keys and its bucket, and first installs conda-forge's
# package in bin/ if no weed is found. "stop" ends the one that LOGD_TEST_S3 names, and deletes its files.
set -euo pipefail

installed=$(cd "$(dirname "$0")/.." && pwd)/bin/seaweedfs

fail() {
	echo "seaweedfs.sh: $*" >&2
	exit 1
}

find_program() { weed=$(PATH=$PATH:$installed/bin command -v weed); }

install() {
	command -v micromamba >/dev/null || fail "install SeaweedFS, and put its weed on the PATH"
	micromamba create -q -y -p "$installed" --override-channels -c conda-forge seaweedfs=4.18
}

# s3 METHOD PATH [OPTION...] sends a signed request.
s3() {
	curl -fsS --noproxy '*' --max-time 10 -o /dev/null -X "$1" --aws-sigv4 aws:amz:us-east-1:s3 --user "logd:$secret" \
		-H x-amz-content-sha256:UNSIGNED-PAYLOAD "http://127.0.0.1:$port$2" "${@:3}" 2>>"$dir/log"
}

# await_server returns once the server has stored an object, and fails if it ends or takes two minutes.
await_server() {
	local deadline=$((SECONDS + 120))
	while kill -0 "$pid" 2>/dev/null && ((SECONDS < deadline)); do
		# Ask only once it has said that the port is its own.
		if grep -qs 'Start Seaweed S3 API Server' "$dir/log"; then
			s3 PUT /logd || true
			s3 PUT /logd/ready --data ready && return
		fi
		sleep 0.2
	done
	return 1
}

start() {
	find_program || { install >&2 && find_program; } || fail "SeaweedFS could not be installed"
	dir=$(mktemp -d /tmp/logd-seaweedfs.XXXXXXXX)
	trap 'rm -rf "$dir"' EXIT
	secret=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
	cat >"$dir/s3.json" <<-END
		{"identities": [{"name": "logd", "actions": ["Admin"], "credentials": [{"accessKey": "logd", "secretKey": "$secret"}]}]}
	END
	# These ports, and those 10,000 above that it takes for gRPC, are below those that the system hands out. One may be taken.
	for _ in 1 2 3; do
		port=$((10000 + RANDOM % 9990))
		rm -rf "$dir/data" && mkdir "$dir/data"
		(cd "$dir" && exec env -i HOME="$dir" "$weed" -logtostderr server -dir "$dir/data" -ip 127.0.0.1 -ip.bind 127.0.0.1 \
			-master.telemetry=false -master.peers none -master.port $((port + 1)) -master.volumeSizeLimitMB 256 \
			-volume.port $((port + 2)) -volume.max 32 -volume.minFreeSpace 64MiB -filer.port $((port + 3)) -filer.localSocket "$dir/filer.sock" \
			-s3 -s3.port "$port" -s3.port.iceberg 0 -s3.localSocket "$dir/s3.sock" -s3.config "$dir/s3.json") >"$dir/log" 2>&1 </dev/null &
		pid=$!
		if await_server; then
			trap - EXIT
			echo "$pid" >"$dir/pid"
			# The directory's name rides along, for "stop".
			echo "http://logd:$secret@127.0.0.1:$port/logd#${dir##*/}"
			return
		fi
		kill -KILL "$pid" 2>/dev/null || true
	done
	tail -n 40 "$dir/log" >&2
	fail "the server did not start"
}

stop() {
	[[ ${LOGD_TEST_S3:-} =~ :([0-9]+)/logd\#(logd-seaweedfs\.[A-Za-z0-9]+)$ ]] || fail "LOGD_TEST_S3 does not name a server that this script started"
	dir=/tmp/${BASH_REMATCH[2]}
	pid=$(cat "$dir/pid")
	# The number may have passed to another process.
	if [[ $(ps -ww -o args= -p "$pid") == *"$dir/data"* ]]; then
		kill -KILL "$pid"
		# It has no option to keep these elsewhere.
		port=${BASH_REMATCH[1]}
		rm -f /tmp/seaweedfs-{s3-grpc-$((port + 10000)),master-grpc-$((port + 10001)),volume-grpc-$((port + 10002)),filer-grpc-$((port + 10003))}.sock
	fi
	rm -rf "$dir"
}

case ${1:-} in
start | stop) "$1" ;;
*) fail "usage: seaweedfs.sh start | stop" ;;
esac
