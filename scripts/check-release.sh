#!/bin/sh
# Checks that a program which follows a release's manual still works with this checkout: the Rust code
# in each release's README and docs/ compiles, and the examples accept the flags that it documents. Those
# that have moved into the `gemmnet` command are given as the changelog's upgrade step says.
set -eu
cd "$(dirname "$0")/.."
releases="3ec6e59 78327d8"
target=${CARGO_TARGET_DIR:-$PWD/target}
work=$target/release-manuals

fail() {
    echo "$*" >&2
    exit 1
}

# The tests are built with the same features and dependencies, so the library is not compiled again.
build_programs() {
    "${CARGO:-cargo}" build --all-features --message-format json-render-diagnostics \
        --example attention --example gpt --example mnist --bin gemmnet >"$work/artifacts.json"
}

library() { # CRATE
    grep -oE "[^\"]*/lib$1(-[0-9a-f]+)?\.rlib" "$work/artifacts.json" | tail -n 1
}

# Prints a page of a release, with its Rust code marked to be compiled and not run. If a deliberate
# change breaks that code, add the changelog's upgrade step here as another expression.
upgraded() { # RELEASE PAGE
    git show "$1:$2" | sed -e 's/^```rust$/```rust,no_run/'
}

compile_manual() { # RELEASE
    git cat-file -e "$1^{commit}" 2>/dev/null ||
        fail "The history lacks the release $1. In a shallow clone: git fetch --unshallow"
    mkdir -p "$work/$1/docs"
    for page in $(git ls-tree -r --name-only "$1" README.md docs | grep '\.md$'); do
        copy=$work/$1/$page
        upgraded "$1" "$page" >"$copy"
        grep -q '^```rust' "$copy" || continue
        echo "Compiling the code in $page of the release $1."
        "${RUSTDOC:-rustdoc}" --test "$copy" --edition 2024 --test-args --quiet \
            -L "dependency=$target/debug/deps" \
            --extern "gemmnet=$(library gemmnet)" --extern "tempfile=$(library tempfile)"
    done
}

# A program reads its flags from the left and stops at --help, so it does no work.
accepts() { # EXAMPLE|gemmnet ARGUMENT...
    program=$target/debug/examples/$1
    [ "$1" != gemmnet ] || program=$target/debug/gemmnet
    shift
    "$program" "$@" --help >/dev/null || fail "${program##*/} no longer accepts: $*"
}

rm -rf "$work"
mkdir -p "$work"
build_programs
for release in $releases; do
    compile_manual "$release"
done

file=$work/unwritten
accepts mnist --data . --hidden 8,4 --epochs 1 --batch-size 2 --optimizer sgd --lr 0.1 --seed 1 \
    --threads 1 --elastic --validation 0.1 --plot "$file" --checkpoint "$file" --save "$file" \
    --onnx "$file" --mpi
accepts mnist --download --optimizer adam --load "$file"
accepts mnist --model lenet --mistakes "$file"
accepts mnist --model cnn

accepts gemmnet table predict "$file" "$file" --no-header --delimiter ';' --decimal , --skip-lines 1-3 \
    --encoding latin1 --day-first
accepts gemmnet table train "$file" --target y --no-header --delimiter ';' --decimal , --skip-lines 1-3 \
    --encoding latin1 --month-first
accepts gemmnet table train --save "$file" --seed 1 --task classify --drop a --numeric b --categorical c \
    --missing -1 --not-missing NA --exact-spelling
accepts gemmnet table train --task regress --folds 2 --ensemble 2 --plot "$file"
accepts gemmnet table train --split-by-time date

accepts attention --download
accepts attention --data .
accepts gpt --download --load "$file" --prompt text
accepts gpt --data "$file" --save "$file"
accepts gemmnet serve "$file" --address 127.0.0.1:8080 --max-request-bytes 1000

accepts gemmnet rerank model "$file" --query text --cosine --top 5
accepts gemmnet classify model "$file" --top 5
accepts gemmnet classify model --text text
accepts gemmnet classify model --file "$file"
accepts gemmnet generate model --prompt text --tokens 50 --temperature 0.8 --top-k 5 --top-p 0.9 --seed 1
accepts gemmnet generate model --prompt text --greedy
accepts gemmnet tune model "$file" --test "$file" --save "$file" --threads 2 --epochs 1 --batch-size 2 \
    --learning-rate 0.1 --head-learning-rate 0.1 --freeze embeddings --seed 1 --text a --label b
echo "The releases' code compiles, and the programs accept their flags."
