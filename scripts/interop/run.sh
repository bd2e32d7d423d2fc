#!/bin/sh
# Installs PyTorch and the other Python peers in .venv-interop, unless they are there, and runs the
# tests that exchange files or requests with them. Those are the ignored tests with `interop` in their path.
# Usage: scripts/interop/run.sh [--install-only | CARGO_FLAG...]
set -eu
cd "$(dirname "$0")/../.."

venv=$PWD/.venv-interop
if [ ! -e "$venv/complete-9" ]; then
    rm -rf "$venv"
    if command -v micromamba >/dev/null; then
        # On Linux, PyPI's PyTorch brings gigabytes of CUDA libraries.
        micromamba create --yes --quiet --prefix "$venv" --override-channels --channel conda-forge \
            python=3.12 pytorch-cpu numpy onnx onnxruntime safetensors tensorboard tokenizers \
            transformers sentence-transformers peft pillow torchvision timm onnxscript openai
    else
        scripts/install.sh python
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check \
            torch numpy onnx onnxruntime safetensors tensorboard tokenizers \
            transformers sentence-transformers peft pillow torchvision timm onnxscript openai packaging
    fi
    touch "$venv/complete-9"
fi
[ "${1:-}" != --install-only ] || exit 0

GEMMNET_PYTHON=$venv/bin/python "${CARGO:-cargo}" test "$@" \
    --features cli,tensorboard \
    --tests -- --ignored interop --skip onnx_import::interop::larger_ --nocapture
