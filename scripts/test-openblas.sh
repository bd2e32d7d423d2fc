#!/bin/sh
# Runs the serving tests on several builds of OpenBLAS. Each is unpacked under target/ and chosen by
# LD_LIBRARY_PATH, so nothing is linked again and the system's own library stays as it is.
# Usage: scripts/test-openblas.sh [CARGO_FLAG...]
set -eu
cd "$(dirname "$0")/.."
builds=${CARGO_TARGET_DIR:-$PWD/target}/openblas
cargo_flags=$*
tested=0

has() { command -v "$1" >/dev/null 2>&1; }

test_on() { # NAME THREADING FOLDER
    echo "Testing on $1."
    # Only the tests get the library, since conda-forge's folder also holds a C runtime.
    # shellcheck disable=SC2086 # one word a flag
    GEMMNET_TEST_THREADING=$2 "${CARGO:-cargo}" test $cargo_flags --test serving \
        --config "target.'cfg(all())'.runner = ['env', 'LD_LIBRARY_PATH=$3']"
    tested=$((tested + 1))
}

test_on_debians() { # BUILD THREADING
    folder=$builds/debian-$1
    if [ ! -d "$folder/usr" ]; then
        mkdir -p "$folder"
        # A new machine has no lists of packages yet.
        download="apt-get download -qq libopenblas0-$1"
        (cd "$folder" && { $download || { apt-get update -qq && $download; }; })
        dpkg-deb --extract "$folder"/*.deb "$folder"
    fi
    test_on "Debian's $1 build" "$2" "$(echo "$folder"/usr/lib/*/"openblas-$1")"
}

if has apt-get; then
    test_on_debians pthread pthreads
    test_on_debians openmp OpenMP
    test_on_debians serial serial
else
    echo "Skipping Debian's builds: there is no apt-get." >&2
fi

if has micromamba; then
    folder=$builds/conda-openmp
    [ -e "$folder/lib/libopenblas.so.0" ] ||
        micromamba create --quiet --yes --prefix "$folder" --channel conda-forge 'libopenblas=*=*openmp*'
    test_on "conda-forge's OpenMP build" OpenMP "$folder/lib"
else
    echo "Skipping conda-forge's OpenMP build: there is no micromamba." >&2
fi

echo "The serving tests passed on $tested of 4 builds."
[ $tested -gt 0 ]
