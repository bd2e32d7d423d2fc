#!/bin/sh
# Tries gemmnet as a new user gets it, from `cargo package` and from a git URL: builds a crate that
# depends on each and installs the command and the MNIST example from each, then deletes the sources and
# runs them all.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
most_bytes=10000000

# All builds share their compiled dependencies, so all use the checkout's dev profile.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$checkout/target}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/sources/package" "$work/sources/git"

fail() {
    echo "$*" >&2
    exit 1
}

unpack_package() {
    cargo package --quiet --allow-dirty --no-verify
    crate=$CARGO_TARGET_DIR/package/gemmnet-$(cargo pkgid | sed 's/.*[#@]//').crate
    bytes=$(($(wc -c <"$crate")))
    echo "The package has $bytes bytes."
    [ $bytes -lt $most_bytes ] || fail "That is not under $most_bytes."
    tar -xzf "$crate" -C "$work/sources/package" --strip-components 1
}

# A repository of its own takes in uncommitted edits, and works where the checkout is shallow.
make_repository() {
    git ls-files -z | tar -c --null -T - -f - | tar -xf - -C "$work/sources/git"
    git -C "$work/sources/git" init --quiet
    git -C "$work/sources/git" add --all
    git -C "$work/sources/git" -c user.name=check -c user.email=check@localhost \
        commit --quiet --no-gpg-sign --message "The checkout"
}

# gemmnet is compiled four times here, so it is not optimised. As in a real install, it has no debug
# assertions.
install_in() { # FOLDER ARGUMENT...
    cargo install --quiet --debug --config profile.dev.package.gemmnet.opt-level=0 \
        --config profile.dev.package.gemmnet.debug-assertions=false --root "$@"
}

build_from() { # NAME path|git PLACE
    echo "Building from the $1 source."
    mkdir -p "$work/sources/$1-user/src"
    cd "$work/sources/$1-user"
    cp "$checkout/examples/circle.rs" src/main.rs
    cat >Cargo.toml <<MANIFEST
[package]
name = "new-user"
edition = "2024"

[dependencies]
gemmnet = { $2 = "$3" }

[profile.dev]
opt-level = 1
debug = false
lto = "off"
MANIFEST
    install_in "$work/$1" --path .
    install_in "$work/$1" "--$2" "$3" gemmnet --features cli --bin gemmnet --example mnist
}

learns() { # COMMAND...
    "$@" >printed
    tail -n 1 printed | grep -E 'accuracy.*: (9[0-9]|100)\.[0-9]+%$' || fail "$(cat printed)"
}

run_from() { # NAME
    echo "Running what was built from the $1 source."
    cd "$work/$1"
    learns env TMPDIR=. bin/new-user
    learns bin/mnist --epochs 5
    learns bin/gemmnet table train "$checkout/examples/tabular/penguins.csv" --target species
    echo "Where is my card?" | bin/gemmnet classify "$checkout/tests/models/fixtures/bert-classifier" >printed
    grep '^bad.0\.4296' printed || fail "$(cat printed)"
}

unpack_package
make_repository
build_from package path "$work/sources/package"
build_from git git "file://$work/sources/git"
cd "$work"
rm -rf sources
run_from package
run_from git
