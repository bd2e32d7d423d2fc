#!/bin/sh
# Checks that what was written against the release still compiles against this checkout: the
# release's own tests, benches and examples. Then checks that the examples accept the release's flags.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
release=3ec6e59
cargo=${CARGO:-cargo}

# Both crates share their compiled dependencies.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$checkout/target}"
users=$CARGO_TARGET_DIR/release-users

fail() {
    echo "$*" >&2
    exit 1
}

# Makes a crate of the release without its library. It depends on the checkout for that, and each of
# its features turns on the checkout's feature of the same name.
unpack_release() {
    git cat-file -e "$release^{commit}" 2>/dev/null ||
        fail "The history lacks the release, $release. In a shallow clone: git fetch --unshallow"
    rm -rf "$users"
    mkdir -p "$users"
    git archive $release benches build.rs examples tests | tar -xf - -C "$users"
    # The release's manual does not show this method, and the changelog has this upgrade step.
    git show $release:tests/npy/main.rs | sed 's/\.to_f32()/&.unwrap()/' >"$users/tests/npy/main.rs"
    git show $release:Cargo.toml | sed \
        -e 's|^name = "gemmnet"$|name = "release-users"\nbuild = false|' \
        -e 's|^\([a-z]*\) = \["dep:|\1 = ["gemmnet/\1", "dep:|' \
        -e "s|^\[dependencies\]$|&\ngemmnet = { path = '$checkout', default-features = false }|" \
        -e '$a [workspace]' >"$users/Cargo.toml"
    cp Cargo.lock "$users"
}

# An example reads its flags from the left and stops at --help, so it does no work.
accepts() { # EXAMPLE ARGUMENT...
    example=$1
    shift
    "$cargo" run --quiet --all-features --example "$example" -- "$@" --help >/dev/null ||
        fail "The $example example no longer accepts: $*"
}

unpack_release
"$cargo" check --quiet --manifest-path "$users/Cargo.toml" --all-targets --all-features
echo "The release's tests, benches and examples compile."

file=$users/unwritten
accepts mnist --data . --hidden 8,4 --epochs 1 --batch-size 2 --optimizer sgd --lr 0.1 --seed 1 \
    --threads 1 --elastic --validation 0.1 --plot "$file" --checkpoint "$file" --save "$file" \
    --onnx "$file" --mpi
accepts mnist --download --optimizer adam --load "$file"
for reading in "--no-header --delimiter ; --decimal , --skip-lines 1-3" ; do
    # shellcheck disable=SC2086 # one word a flag
    accepts tabular predict "$file" "$file" $reading
    # shellcheck disable=SC2086
    accepts tabular train "$file" --target y $reading
done
accepts tabular train --save "$file" --seed 1 --task classify --drop a --numeric b --categorical c \
    --missing -1 --not-missing NA --exact-spelling
accepts tabular train --task regress
echo "The mnist and tabular examples accept the release's flags."
