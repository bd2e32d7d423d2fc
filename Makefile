# Each target installs the system packages that it lacks, then calls cargo.

CARGO ?= cargo
FEATURES = $(shell sed -n '/^\[features\]/,/^\[dep/s/^\([a-z0-9-]*\) = .*/\1/p' Cargo.toml | grep -vx default)
PRETRAINED := --features audio,chat,hf-hub,image,tokenizers
# With MORE_FEATURES=--all-features, `make test` covers every feature, and all targets share its build.
MORE_FEATURES ?=
TARGET := $(or $(CARGO_TARGET_DIR),target)
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
# Clippy's own lints see all code in `lint`, so other sets of features need only the compiler's.
COMPILER_WARNINGS := -D warnings -A clippy::all
LOOM := --manifest-path tests/loom/Cargo.toml --target-dir target/loom
# MNIST spends no time in these crates, and optimising them would slow its first build. Other features
# do use them, and would share their unoptimised generic code, so Cargo.toml must not list them.
IDLE_IN_MNIST := clap_builder regex regex-syntax ring rustls rustls-webpki ureq ureq-proto
QUICK_BUILD := $(IDLE_IN_MNIST:%=--config profile.release.package.%.opt-level=0)

.PHONY: mnist test test-mpi test-package lint lint-rust lint-python features need-openblas need-mpi need-python
.PHONY: install test-onnx test-loom test-openblas test-pretrained check-release
.PHONY: test-arm test-mpi-network need-arm need-network need-speech
.PHONY: bench bench-mpi race lint-race-peers interop interop-environment

# Trains on handwritten digits, and compiles only the features that this needs.
# Pass flags in ARGS: make mnist ARGS=--download
mnist: need-openblas
	$(CARGO) run --release $(QUICK_BUILD) --no-default-features --features onnx,plots,progress \
		--example mnist -- $(ARGS)

# Installs the `gemmnet` command.
install: need-openblas
	$(CARGO) install --locked --path . --features cli

# Pass a filter in ARGS: make test ARGS=checkpoint
test: need-openblas $(if $(filter --all-features,$(MORE_FEATURES)),need-mpi)
	$(CARGO) test $(MORE_FEATURES) $(ARGS)

# Downloads real models, and compares them with transformers' and timm's numbers. These are the ignored
# tests of every module named `real`.
test-pretrained: need-openblas need-speech
	$(CARGO) test $(PRETRAINED) $(MORE_FEATURES) --tests -- --ignored real:: --skip larger_

# Runs the tests for aarch64 in an emulator, on the oldest supported Rust. It needs micromamba.
test-arm: need-arm
	scripts/test-arm.sh $(ARGS)

# Checks the thread pool's mailbox with loom, under the reorderings that Arm allows too.
test-loom:
	$(CARGO) test $(LOOM)

# Runs the serving tests on Debian's three OpenBLAS builds and on conda-forge's OpenMP build.
test-openblas: need-openblas
	CARGO="$(CARGO)" scripts/test-openblas.sh $(MORE_FEATURES)

# Checks that the code in each release's manual still compiles, and that its flags remain.
check-release: need-openblas need-mpi
	CARGO="$(CARGO)" scripts/check-release.sh

# Builds and runs the library and the command from the packaged crate and from git, outside the checkout.
test-package: need-openblas
	scripts/check-package.sh

# Times the crate alone. Pass a filter in ARGS: make bench ARGS=memory
bench: need-openblas
	$(CARGO) bench --features image --bench products --bench networks --bench targets -- $(ARGS)

# Times two MPI ranks against one process.
bench-mpi: need-openblas need-mpi
	$(CARGO) bench --features mpi --bench mpi

# Times it against other libraries, which it installs under target/: make race ARGS=--help
race: need-openblas need-python need-speech
	race/run $(ARGS)

# Starts real jobs with mpirun, on this machine alone.
test-mpi: need-openblas need-mpi
	$(CARGO) test --features mpi $(MORE_FEATURES) --test mpi
	$(CARGO) test --features mpi $(MORE_FEATURES) --example mnist mpi::
	$(CARGO) test --features mpi $(MORE_FEATURES) --doc Clusters

# Trains across two network namespaces, cuts their link and resumes. It needs root.
test-mpi-network: need-openblas need-mpi need-network
	$(CARGO) build --features mpi $(MORE_FEATURES) --example mnist
	$(AS_ROOT) scripts/test-mpi-network.sh $(TARGET)/debug/examples/mnist --hidden 16 --epochs 60 --batch-size 2000

# Exchanges files with PyTorch, ONNX Runtime and TensorBoard, which it installs in .venv-interop.
interop: need-openblas
	CARGO="$(CARGO)" scripts/interop/run.sh $(MORE_FEATURES)

# Runs ONNX's node tests on the importer, and compares imported models with ONNX Runtime. The first run
# exports 15 architectures, which takes some minutes.
test-onnx: need-openblas interop-environment
	GEMMNET_PYTHON=$(CURDIR)/.venv-interop/bin/python $(CARGO) test --features onnx-import $(MORE_FEATURES) \
		--test files -- --ignored onnx_import:: --nocapture $(ARGS)

interop-environment:
	scripts/interop/run.sh --install-only

lint: lint-rust lint-python

lint-rust: need-openblas need-mpi
	$(CARGO) fmt --check
	$(CARGO) fmt --check --manifest-path race/peers/Cargo.toml
	$(CARGO) fmt --check --manifest-path tests/loom/Cargo.toml
	$(CARGO) clippy --all-targets --all-features -- -D warnings
	$(CARGO) clippy --all-targets $(LOOM) -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --no-deps --all-features

# Not part of `lint`, since it compiles burn and candle.
lint-race-peers:
	$(CARGO) clippy --benches --manifest-path race/peers/Cargo.toml --target-dir target/race/rust -- -D warnings

lint-python: need-python
	scripts/lint-python.sh
	python3 -B -m unittest discover race

# Checks every target with no feature and with the default ones, and the crate with each feature alone.
features: need-openblas need-mpi
	$(CARGO) clippy --all-targets --no-default-features -- -D warnings
	$(CARGO) clippy --all-targets -- $(COMPILER_WARNINGS)
	for feature in $(FEATURES); do \
		$(CARGO) clippy --no-default-features --features $$feature -- $(COMPILER_WARNINGS) || exit 1; \
	done

need-openblas need-mpi need-network need-python need-arm need-speech:
	@scripts/install.sh $(@:need-%=%)
