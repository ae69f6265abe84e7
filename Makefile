# Everything here needs only Go and make.

.PHONY: build dist baseline docs samples test race fuzz lint demo bench simulate jepsen jepsen-long clean

# A source archive has no .git, and names its commit itself.
STAMP = $(if $(wildcard .git),-X github.com/logd/logd/cmd/logd/internal/cli.sourceCommit=$(shell git rev-parse HEAD))

build: ## Build bin/logd.
	CGO_ENABLED=0 go build -trimpath -ldflags "$(STAMP)" -o bin/logd ./cmd/logd

# By default Go spends up to a minute on shortening each input that reaches new code, and fuzzes nothing meanwhile.
fuzz: ## Fuzz each target in turn for FUZZTIME, by default five minutes. ONLY=regexp picks by package or name.
	@grep -ro --include='*_test.go' '^func Fuzz[[:alnum:]]*' . | sed 's|/[^/]*:func | |' | grep -E '$(or $(ONLY),.)' | sort | { \
		targets=0 failed=; \
		while read -r package target; do \
			targets=$$((targets + 1)); echo "== $$package $$target"; \
			(cd $$package && go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(or $(FUZZTIME),5m) -fuzzminimizetime 20x) </dev/null || failed="$$failed $$package.$$target"; \
		done; \
		echo "Fuzzed $$targets targets. Failed:$${failed:- none}"; [ $$targets -gt 0 ] && [ -z "$$failed" ]; }

DIST = dist
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist: ## Build an archive for each of PLATFORMS, and their checksums, in DIST.
	go run ./tools/dist "$(DIST)" $(PLATFORMS)

test: ## Run the tests. Those that need more than Go skip, and say so.
	go test -timeout 15m ./...

# The packages whose tests run goroutines in their own process, but for those that link SQLite,
# which is very slow to compile and to run under the detector.
RACED = . $(addprefix ./,client client/internal/... client/webhook httpapi kafkaapi logdtest cmd/logd/internal/cli/consume) \
	$(addprefix ./internal/,archive/... cluster/... rpc server/... store sys/...)
# logd does not use package unsafe, so the detector's pointer checks would only slow Pebble.
# The tag gives Pebble the zstd that a release has, and saves compiling the one in C.
RACE = -race -gcflags=all=-d=checkptr=0 -tags pebblegozstd

race: ## Run the tests of RACED under the race detector, which needs a C compiler.
	CGO_ENABLED=1 go test $(RACE) -short -timeout 15m $(RACED)

baseline: ## Record additions to the Go API, the HTTP API and the command line. BREAK=1 records breaks too.
	LOGD_TEST_BASELINE=$(if $(filter 1,$(BREAK)),break,add) go test -count=1 -run 'MatchesItsBaseline$$' ./e2e/contract ./cmd/logd/internal/cli

docs: ## Generate docs/reference/cli.md from the commands' help.
	go test -count=1 -run '^TestTheReferenceIsCurrent$$' ./cmd/logd/internal/cli -rewrite

samples: ## Record data directories, a backup and archives in the current format. REPLACE=format-N overwrites one that is not released.
	LOGD_TEST_SAMPLES="$(REPLACE)" go test -count=1 -run '^TestRecordSamples$$' ./e2e/contract
	go test -count=1 -run 'EverySample|Hold|Meaning' ./e2e/contract

bin/golangci-lint: .ci/lint/go.mod
	cd .ci/lint && go build -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

lint: bin/golangci-lint ## Vet and lint every module, tests too.
	for module in . $(patsubst %/go.mod,%,$(wildcard */go.mod)); do \
		(cd $$module && go vet ./... && $(CURDIR)/bin/golangci-lint run ./...) || exit 1; \
	done

demo: build ## Kill a leader and a consumer under load. FILE=events.ndjson KEY=field uses your data.
	@bin/logd demo $(if $(FILE),"$(FILE)") $(if $(KEY),--key "$(KEY)")

bench: build ## Measure logd beside its peer. ARGS="-h" lists the options.
	@cd bench && go run . $(ARGS)

simulate: ## Run clusters on fake time, with faults: ten seeds, one SEED, or any number for DURATION. ARGS="-h" lists the options.
	@go run -tags simulation -ldflags=-checklinkname=0 ./e2e/simulation $(if $(SEED),-seed $(SEED)) $(if $(DURATION),-duration $(DURATION)) $(ARGS)

jepsen: ## Run every kind of fault once, and check the histories. Disk faults need root.
	@cd jepsen && go run . short $(ARGS)

jepsen-long: ## Run random faults for DURATION, by default an hour.
	@cd jepsen && go run . long -duration $(or $(DURATION),1h) $(ARGS)

clean:
	rm -rf bin dist
