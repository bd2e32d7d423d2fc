name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0
  CARGO_TERM_COLOR: always

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        # These are the targets of .ci/run, and then two that take too long for it.
        target:
          - test MORE_FEATURES=--all-features
          - test-loom
          - test-openblas
          - test-mpi-network
          - test-pretrained
          - lint
          - check-release
          - features
          - test-package
          - interop
          - test
          - test-arm
    steps:
      - uses: actions/checkout@v4
        with:
          # `make check-release` takes the releases from the history.
          fetch-depth: 0
      - if: matrix.target == 'test-openblas' || matrix.target == 'test-arm'
        uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
      - run: rustup default 1.95
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.target }}
      - run: make ${{ matrix.target }}
