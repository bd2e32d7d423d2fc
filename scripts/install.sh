#!/bin/sh
# Installs the system packages behind each need that is not met yet, and does nothing otherwise.
# Usage: scripts/install.sh [openblas] [mpi] [network] [python] [arm] [speech]
set -eu

has() { command -v "$1" >/dev/null 2>&1; }

has_openblas() {
    pkg-config --exists openblas 2>/dev/null && return
    # Some packages have no pkg-config file, and Homebrew hides its own from the linker.
    has brew && [ -e "$(brew --prefix openblas)/include/openblas_config.h" ] && return
    echo 'int main(void) { return 0; }' | "${CC:-cc}" -x c - -o /dev/null -lopenblas 2>/dev/null
}

# The mpi crate generates its bindings with libclang, which on macOS comes with the compiler.
has_libclang() {
    [ -n "${LIBCLANG_PATH:-}" ] || [ "$(uname)" = Darwin ] && return
    for library in /usr/lib/llvm-*/lib/libclang.so /usr/lib*/libclang.so; do
        [ -e "$library" ] && return
    done
    return 1
}

has_mpi() { has mpicc && has mpirun && mpicc -show >/dev/null 2>&1 && has_libclang; }

has_network() { has ip && has unshare; }

has_python() { python3 -c 'import ensurepip, venv' 2>/dev/null; }

has_speech() { has espeak-ng && has sox && sox -h | grep -qw mp3; }

has_arm() {
    has qemu-aarch64 && has aarch64-linux-gnu-gcc && [ -e /usr/aarch64-linux-gnu/lib/libgfortran.so.5 ]
}

packages() { # MANAGER NEED
    case "$1 $2" in
    "apt-get openblas") echo libopenblas-dev pkg-config gcc libc6-dev ;;
    "dnf openblas") echo openblas-devel pkgconf-pkg-config gcc ;;
    "pacman openblas") echo openblas pkgconf gcc ;;
    "brew openblas") echo openblas ;;
    "apt-get mpi") echo libopenmpi-dev openmpi-bin libclang-dev ;;
    "dnf mpi") echo openmpi-devel clang-devel ;;
    "pacman mpi") echo openmpi clang ;;
    "brew mpi") echo open-mpi ;;
    "apt-get network" | "pacman network") echo iproute2 util-linux ;;
    "dnf network") echo iproute util-linux ;;
    "apt-get python") echo python3 python3-venv ;;
    "dnf python") echo python3 ;;
    "pacman python" | "brew python") echo python ;;
    "apt-get speech") echo espeak-ng sox libsox-fmt-mp3 ;;
    "dnf speech" | "pacman speech" | "brew speech") echo espeak-ng sox ;;
    "apt-get arm") echo qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross libgfortran5-arm64-cross ;;
    esac
}

fail() {
    echo "$*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif has sudo; then
        sudo "$@"
    else
        fail "There is no sudo here. Run this as root, then try again: $*"
    fi
}

install_with() { # MANAGER PACKAGE...
    manager=$1
    shift
    echo "Installing with $manager: $*"
    case $manager in
    apt-get)
        # One unreachable source fails the update, though the others may have all that we need.
        as_root apt-get update -qq || true
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
        ;;
    dnf) as_root dnf install -y "$@" ;;
    pacman) as_root pacman -S --needed --noconfirm "$@" ;;
    brew) brew install "$@" ;;
    esac
}

package_manager() {
    for candidate in apt-get dnf pacman brew; do
        has $candidate && echo $candidate && return
    done
    return 1
}

[ $# -gt 0 ] || fail "usage: $0 [openblas] [mpi] [network] [python] [arm] [speech]"
for need; do
    case $need in
    openblas | mpi | network | python | arm | speech) ;;
    *) fail "There is no need named '$need'; there are: openblas, mpi, network, python, arm, speech" ;;
    esac
    "has_$need" && continue
    manager=$(package_manager) ||
        fail "$need is missing, and there is no apt-get, dnf, pacman or brew: see docs/installing.md"
    # shellcheck disable=SC2046 # one word a package
    install_with "$manager" $(packages "$manager" "$need")
    "has_$need" || fail "$need was installed but is still not found: see docs/installing.md"
done
