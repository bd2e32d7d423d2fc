"""Who races, how each is installed, and the environment it gets."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from workload import ROOT, Job

GEMMNET = "gemmnet"
PEAK = "peak"
PYTORCH_VERSION = "2.14.1"


def cache_folder() -> Path:
    return Path(os.environ["RACE_CACHE"])


def cargo_build(arguments: list[str], rustflags: str) -> list[str]:
    """Builds one executable for release, and returns the command that starts it."""
    build = subprocess.run(
        ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *arguments],
        cwd=ROOT,
        env={**os.environ, "RUSTFLAGS": rustflags},
        stdout=subprocess.PIPE,
        check=True,
    )
    messages = map(json.loads, build.stdout.splitlines())
    return [message["executable"] for message in messages if message.get("executable")][-1:]


@cache
def build_gemmnet() -> list[str]:
    return cargo_build(["--bench", "race"], rustflags="")


@cache
def build_rust_peers() -> list[str]:
    manifest, target = "race/peers/Cargo.toml", cache_folder() / "rust"
    arguments = ["--locked", "--benches", f"--manifest-path={manifest}", f"--target-dir={target}"]
    return cargo_build(arguments, rustflags="-C target-cpu=native")


def script(name: str, python: str = sys.executable) -> list[str]:
    return [python, str(ROOT / "race" / name)]


def install_pytorch() -> list[str]:
    prefix = cache_folder() / "pytorch"
    if not any(prefix.glob(f"conda-meta/pytorch-cpu-{PYTORCH_VERSION}-*")):
        if not shutil.which("micromamba"):
            sys.exit("PyTorch needs micromamba on PATH. Install it, or choose with --contenders.")
        print(f"Installing PyTorch from conda-forge into {prefix}", file=sys.stderr)
        create = ["micromamba", "create", "--yes", f"--prefix={prefix}"]
        channel = ["--override-channels", "--channel=conda-forge"]
        packages = ["numpy", f"pytorch-cpu={PYTORCH_VERSION}"]
        subprocess.run([*create, *channel, *packages], stdout=sys.stderr, check=True)
    return script("with_pytorch.py", python=str(prefix / "bin/python"))


@dataclass(frozen=True)
class Contender:
    name: str
    title: str
    jobs: list[Job]
    # Installs or builds what is missing, and returns the command that starts the contender.
    prepare: Callable[[], list[str]]
    # Whether it may train on only the first rows of an epoch that would take it too long.
    may_shorten: bool = False

    def environment(self, threads: int) -> dict[str, str]:
        if self.name == GEMMNET:
            return dict(os.environ)
        # What the caller set to choose gemmnet's OpenBLAS must not reach the one in NumPy.
        hidden = ("OPENBLAS_", "LD_LIBRARY_PATH", "LD_PRELOAD")
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(hidden)},
            **{f"{pool}_NUM_THREADS": str(threads) for pool in ["OMP", "MKL", "OPENBLAS", "RAYON"]},
            # The peers allocate in every step. With these, glibc keeps the pages between steps.
            "MALLOC_MMAP_THRESHOLD_": str(2**25),
            "MALLOC_TRIM_THRESHOLD_": str(2**30),
            "JAX_PLATFORMS": "cpu",
        }


NETWORK_JOBS: list[Job] = ["train", "predict"]
EVERY_JOB: list[Job] = [*NETWORK_JOBS, "matmul"]

CONTENDERS = {
    contender.name: contender
    for contender in [
        Contender(GEMMNET, "gemmnet", EVERY_JOB, build_gemmnet),
        Contender("jax", "JAX", NETWORK_JOBS, partial(script, "with_jax.py")),
        Contender("pytorch", "PyTorch", EVERY_JOB, install_pytorch, may_shorten=True),
        Contender(
            "onnxruntime", "ONNX Runtime", ["predict"], partial(script, "with_onnxruntime.py")
        ),
        Contender("burn", "burn", NETWORK_JOBS, build_rust_peers, may_shorten=True),
        Contender(
            "sklearn",
            "scikit-learn",
            NETWORK_JOBS,
            partial(script, "with_sklearn.py"),
            may_shorten=True,
        ),
        Contender("candle", "candle", NETWORK_JOBS, build_rust_peers, may_shorten=True),
    ]
}

# Not a library: a loop of fused multiply-adds, which takes its turn like the others.
FMA_PEAK = Contender(PEAK, "FMA peak", EVERY_JOB, build_gemmnet)
