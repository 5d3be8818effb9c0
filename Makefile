# CONTRIBUTING.md describes the targets.

MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . \( -name '.?*' -o -name '_*' -o -name bin -o -name testdata \) -prune -o -name go.mod -print)))

LINTER_VERSION := v2.16.0
APIDIFF_VERSION := v0.0.0-20260410095643-746e56fc9e2f
KUBERNETES_VERSION := 1.34.3
NEWEST_KUBERNETES_API := v0.38.0
MOTO_VERSION := 5.1.22
PROMETHEUS_VERSION := 2.34.0

BIN := $(CURDIR)/bin
LINTER := $(BIN)/golangci-lint-$(LINTER_VERSION)/golangci-lint
APIDIFF := $(BIN)/apidiff-$(APIDIFF_VERSION)/apidiff
KUBERNETES := $(BIN)/kubernetes-$(KUBERNETES_VERSION)
MOTO := $(BIN)/moto-$(MOTO_VERSION)
PROMETHEUS_PREFIX := $(BIN)/prometheus-$(PROMETHEUS_VERSION)

# Property tests draw the same cases on every run. `make test RAPID_SEED=0` draws new ones.
export RAPID_SEED ?= 1

# Most of a cold run is spent compiling Kubernetes and the cloud SDKs. That takes far less CPU with
# less garbage collection, no debug information, and no inlining in those dependencies. Every target
# but bench has the same flags, so that they share compiled packages.
LARGE_DEPENDENCIES := k8s.io sigs.k8s.io google.golang.org github.com/aws github.com/Azure github.com/google go.opentelemetry.io
USER_GOFLAGS := $(shell go env GOFLAGS)
export GOGC ?= 400
export GOFLAGS := $(USER_GOFLAGS) -gcflags=all=-dwarf=false $(foreach prefix,$(LARGE_DEPENDENCIES),'-gcflags=$(prefix)/...=-dwarf=false -l')

# The linter runs vet, which here would type-check every dependency once more.
GO_TEST := go test -vet=off -timeout 30m

# $(call each,DIRECTORIES,COMMAND) runs the command in every directory, and fails at the end if any failed.
each = failed=; for dir in $(1); do echo "== $$dir"; (cd $$dir && $(2)) || failed="$$failed $$dir"; done; \
	[ -z "$$failed" ] || { echo "failed in:$$failed" >&2; exit 1; }

.PHONY: test test-newest-api lint tidy generate bench e2e release-check released-examples apidiff
.NOTPARALLEL:

test:
	@$(call each,$(MODULES),$(GO_TEST) $(if $(RACE),$$([ $$dir != . ] || echo -race)) ./...)

# An importer may choose a newer Kubernetes API than the root module requires.
test-newest-api: modfile = -modfile $(BIN)/newest-api/go.mod
test-newest-api:
	mkdir -p $(BIN)/newest-api
	cp go.mod go.sum $(BIN)/newest-api
	go get $(modfile) $(patsubst %,k8s.io/%@$(NEWEST_KUBERNETES_API),api apimachinery client-go component-helpers metrics)
	$(GO_TEST) $(modfile) -mod=mod $(if $(RACE),-race) ./...

lint: $(LINTER)
	@$(call each,$(MODULES),go mod tidy -diff && $(LINTER) run --config $(CURDIR)/.golangci.yml ./...)

tidy:
	@$(call each,$(MODULES),go mod tidy)

generate:
	cd cloud/externalgrpc && go generate ./...

# One at a time, so that each has the machine to itself.
bench: export GOFLAGS := $(USER_GOFLAGS)
bench: export GOGC := 100
bench: data = $(if $(DATA),-data $(abspath $(DATA)))
bench:
	cd internal/peers && $(GO_TEST) ./hpa -run '^$$' -bench .
	cd internal/peers && $(GO_TEST) ./vpa -run '^$$' -bench . $(data)
	@$(call each,$(sort $(wildcard internal/peers/*bench)),go run . $(data))
	$(GO_TEST) ./examples/simulate -run '^$$' -bench . -benchtime 2x

# The packages whose tests start a control plane, moto or Prometheus.
E2E_PACKAGES = $(sort $(dir $(shell grep -rlE --include='*_test.go' --exclude-dir=bin --exclude-dir='_*' 'controlplane\.Start|MOTO_SERVER|"PROMETHEUS"' .)))

e2e: export KUBEBUILDER_ASSETS := $(abspath $(or $(KUBEBUILDER_ASSETS),$(KUBERNETES)/bin))
e2e: export MOTO_SERVER := $(or $(MOTO_SERVER),$(MOTO)/bin/moto_server)
e2e: export PROMETHEUS := $(or $(PROMETHEUS),$(PROMETHEUS_PREFIX)/bin/prometheus)
e2e: $(if $(KUBEBUILDER_ASSETS),,$(KUBERNETES)/installed) $(if $(MOTO_SERVER),,$(MOTO)/installed) $(if $(PROMETHEUS),,$(PROMETHEUS_PREFIX)/installed)
	@$(call each,$(E2E_PACKAGES),$(GO_TEST) -count=1 .)

release-check:
	internal/release/check.sh

# Before the first release there is nothing to compare with, and so no tool to build.
PREVIOUS_RELEASE = $(shell git describe --tags --abbrev=0 --match 'v[0-9]*' --exclude 'v*-*' 2>/dev/null)

# Until there is a tag, this commit counts as the last release.
FIRST_RELEASE := 0585b69

released-examples:
	internal/release/released-examples.sh $(or $(PREVIOUS_RELEASE),$(FIRST_RELEASE))

apidiff:
	@$(if $(PREVIOUS_RELEASE),$(MAKE) -s $(APIDIFF) && internal/release/apidiff.sh $(APIDIFF) $(PREVIOUS_RELEASE),echo "apidiff: no release tag comes before this commit")

$(LINTER):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

$(KUBERNETES)/installed: packages = kubernetes-server=$(KUBERNETES_VERSION) kubernetes-client=$(KUBERNETES_VERSION) etcd
$(MOTO)/installed: packages = moto=$(MOTO_VERSION) flask flask-cors
$(PROMETHEUS_PREFIX)/installed: packages = prometheus=$(PROMETHEUS_VERSION)
$(KUBERNETES)/installed $(MOTO)/installed $(PROMETHEUS_PREFIX)/installed:
	@command -v micromamba >/dev/null || { \
		echo "make e2e needs micromamba to install $(packages) from conda-forge." >&2; \
		echo "Install it, or set KUBEBUILDER_ASSETS to a directory of Kubernetes programs, MOTO_SERVER to moto_server and PROMETHEUS to prometheus." >&2; exit 1; }
	rm -rf "$(@D)"
	micromamba create --yes --quiet --prefix "$(@D)" --override-channels -c conda-forge $(packages)
	touch "$@"
