CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
LAB := $(TARGET)/debug/lab

# Cluster tests mostly wait, so more of them run at once than a small machine has cores.
TEST_THREADS ?= 8

.PHONY: build test test-node simulate lint demo dev chaos bench crds image help debug

build: ## Build target/release/mooring
	$(CARGO) build --locked --release --package mooring

test: debug ## Run the unit and cluster tests. ONLY=text selects by name; IMAGE_TESTS=1 adds those that need buildah, bubblewrap and Chromium
	$(CARGO) test --locked --workspace --no-fail-fast -- --test-threads=$(TEST_THREADS) $(if $(IMAGE_TESTS),--include-ignored) $(ONLY)
	$(if $(IMAGE_TESTS),,@echo 'Not run: the tests listed as "ignored". Install buildah, bubblewrap and chromium-driver, and run: make test IMAGE_TESTS=1')

# One emulated node keeps up with no more.
test-node: TEST_THREADS = 4
test-node: ## Run the tests on a real node in qemu, on Debian 12 for amd64. ONLY=text selects by name
	.ci/install buildah=buildah qemu-system-x86_64=qemu-system-x86 /sbin/mke2fs=e2fsprogs
	image/build --arch amd64 --profile release
	MOORING_BIN="$(TARGET)/x86_64-unknown-linux-gnu/release/mooring" MOORING_PATIENCE=400 \
		$(CARGO) test --locked --workspace --test node -- --test-threads=$(TEST_THREADS) $(ONLY)

simulate: ## Run the lifecycle's simulation alone. SEEDS=600; SEED=number replays one and prints its trace
	SEEDS="$(SEEDS)" SEED="$(SEED)" $(CARGO) test --locked --workspace --lib lifecycle::simulation -- --nocapture

lint: debug ## Check the format, clippy's lints, and that crds/ is current
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- --deny warnings
	$(CARGO) clippy --locked --workspace --test node -- --deny warnings
	$(CARGO) check --locked
	rm -rf "$(TARGET)/crds"
	mkdir "$(TARGET)/crds"
	"$(TARGET)/debug/mooring" crds --dir "$(TARGET)/crds"
	@diff -ru crds "$(TARGET)/crds" || { echo 'crds/ is stale. Run: make crds' >&2; exit 1; }

demo: debug ## Start two clusters and the agent, deploy an example, and watch drift and a bad release being put right
	@"$(LAB)" demo

dev: debug ## Leave the same running until Ctrl-C, and print the kubeconfigs
	@"$(LAB)" dev

chaos: debug ## Check that nothing is lost under random faults. SEED=number repeats a run; FAULTS=200
	@"$(LAB)" chaos $(if $(SEED),--seed "$(SEED)") $(if $(FAULTS),--faults "$(FAULTS)")

bench: $(if $(AGENT),,build) ## Measure the release build, or AGENT=binary. PEER=binary and FLUX=folder add ratios; CHART=folder with CHANGE=json; ONLY=case,case; BUNDLES=100; RUNS=1
	$(CARGO) build --locked --package e2e
	@"$(LAB)" bench --agent "$(or $(AGENT),$(TARGET)/release/mooring)" $(if $(PEER),--peer "$(PEER)") \
		$(if $(FLUX),--flux "$(FLUX)") $(if $(ONLY),--only "$(ONLY)") $(if $(BUNDLES),--bundles "$(BUNDLES)") \
		$(if $(RUNS),--runs "$(RUNS)") $(if $(CHART),--chart "$(CHART)" --change '$(CHANGE)')

crds: debug ## Generate crds/ from the Rust types
	"$(TARGET)/debug/mooring" crds --dir crds

image: ## Build the container image
	image/build

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# With the tests' features, so that all targets share one build of the dependencies.
debug:
	$(CARGO) build --locked --workspace --all-targets
