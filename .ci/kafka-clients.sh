#!/bin/sh
# Installs what is missing of the Kafka clients that interop/ runs. It needs root,
# Debian's packages, and npm.
set -eu
cd "$(dirname "$0")/../interop/testdata"

if ! command -v kcat >/dev/null || ! /usr/bin/python3 -c 'import confluent_kafka, kafka, snappy, lz4, zstandard' 2>/dev/null; then
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
		kcat python3-confluent-kafka python3-kafka python3-snappy python3-lz4 python3-zstandard
fi

# package.json pins kafkajs, which has no dependencies, so there is no lock file.
[ -d node_modules/kafkajs ] || npm install --no-package-lock --no-audit --no-fund --no-update-notifier --ignore-scripts
