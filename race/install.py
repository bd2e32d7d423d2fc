"""Builds or installs each contender, and returns the command that starts it."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from functools import cache
from importlib import metadata
from pathlib import Path

from workload import ROOT

CONDA_PACKAGES = {
    "pytorch-cpu": "2.14.1",
    "numpy": "*",
    "pip": "*",
    "safetensors": "*",
    "sentence-transformers": "5.3.0",
    "transformers": "4.57.6",
}
# sentence-transformers' ONNX back end and CTranslate2's converter must be beside PyTorch.
PYPI_PACKAGES = {"ctranslate2": "4.9.5", "onnxruntime": "1.32.0", "optimum_onnx": "0.1.0"}
LLAMA_CPP = {"llama_cpp_python": "0.3.38"}


def cache_folder() -> Path:
    return Path(os.environ["RACE_CACHE"])


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


def cargo_build(project: Path, bench: str, *options: str, rustflags: str = "") -> str:
    """Builds one bench for release, and returns the path of its executable."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    output = subprocess.check_output(
        [*command, f"--bench={bench}", *options],
        cwd=project,
        env={**os.environ, "RUSTFLAGS": rustflags},
    )
    # Cargo also builds the package's own command, if the features allow it.
    artifacts = [each for each in map(json.loads, output.splitlines()) if each.get("executable")]
    [executable] = [each["executable"] for each in artifacts if each["target"]["name"] == bench]
    return str(executable)


def build_race_bench(checkout: Path, *options: str) -> str:
    """Turns on the features that the checkout's own bench requires."""
    benches = tomllib.loads((checkout / "Cargo.toml").read_text())["bench"]
    [features] = [each.get("required-features", []) for each in benches if each["name"] == "race"]
    return cargo_build(checkout, "race", f"--features={','.join(features)}", *options)


@cache
def build_gemmnet() -> list[str]:
    # As in the Makefile, this lets the race share a build that has more features.
    return [build_race_bench(ROOT, *os.environ.get("MORE_FEATURES", "").split())]


def build_baseline(commit: str) -> list[str]:
    """Builds that commit's own race bench, once."""
    folder = cache_folder() / "baseline"
    executable = folder / commit
    if not executable.exists():
        with tempfile.TemporaryDirectory() as checkout:
            archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
            # With their old dates, cargo would take the files for those of the last baseline.
            subprocess.run(["tar", "--extract", "--touch"], input=archive, cwd=checkout, check=True)
            built = build_race_bench(Path(checkout), "--locked", f"--target-dir={folder}/target")
        Path(built).rename(executable)
    return [str(executable)]


@cache
def build_rust_peer(name: str) -> list[str]:
    """Builds one bench of race/peers, with the feature of the same name."""
    features = ["--no-default-features", f"--features={name}"]
    options = ["--locked", f"--target-dir={cache_folder()}/rust", *features]
    return [cargo_build(ROOT / "race/peers", name, *options, rustflags="-C target-cpu=native")]


def build_onnxruntime() -> list[str]:
    """The program loads the C library that comes in ONNX Runtime's own wheel."""
    version = metadata.version("onnxruntime")
    library = f"{sysconfig.get_path('platlib')}/onnxruntime/capi/libonnxruntime.so.{version}"
    return [*build_rust_peer("onnxruntime"), library, version]


def script(name: str, python: str = sys.executable) -> list[str]:
    return [python, str(ROOT / "race" / name)]


def pip_install(prefix: Path, packages: dict[str, str], *options: str) -> None:
    """Installs into the Python at that prefix, unless it has these versions."""
    records = [f"lib/*/site-packages/{name}-{each}.dist-info" for name, each in packages.items()]
    if not all(any(prefix.glob(record)) for record in records):
        pins = [f"{name}=={version}" for name, version in packages.items()]
        print(f"Installing {', '.join(pins)} into {prefix}", file=sys.stderr)
        pip = [f"{prefix}/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", *options, *pins], stdout=sys.stderr, check=True)


@cache
def pytorch_python() -> str:
    """Returns the Python that has PyTorch and the libraries on top of it."""
    prefix = cache_folder() / "pytorch"
    records = [f"conda-meta/{name}-{version}-*" for name, version in CONDA_PACKAGES.items()]
    if not all(any(prefix.glob(record)) for record in records):
        if not shutil.which("micromamba"):
            sys.exit("PyTorch needs micromamba on PATH. Install it, or choose with --contenders.")
        print(f"Installing PyTorch from conda-forge into {prefix}", file=sys.stderr)
        create = ["micromamba", "create", "--yes", f"--prefix={prefix}"]
        channel = ["--override-channels", "--channel=conda-forge"]
        packages = [f"{name}={version}" for name, version in CONDA_PACKAGES.items()]
        subprocess.run([*create, *channel, *packages], stdout=sys.stderr, check=True)
    pip_install(prefix, PYPI_PACKAGES)
    return str(prefix / "bin/python")


def install_pytorch(name: str = "with_pytorch.py") -> list[str]:
    return script(name, python=pytorch_python())


def install_llama_cpp() -> list[str]:
    """Compiles it for this CPU. A ready-made build may have no vector instructions at all."""
    cmake = [
        "-DGGML_NATIVE=ON",
        "-DLLAVA_BUILD=OFF",
        f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={ROOT}/race/llama_cpp.cmake",
    ]
    from_source = ["--no-binary=llama-cpp-python", "--no-cache-dir"]
    settings = f"--config-settings=cmake.args={';'.join(cmake)}"
    pip_install(Path(sys.prefix), LLAMA_CPP, *from_source, settings)
    return script("with_llama_cpp.py")


def write_gguf(kind: str, model: Path, target: Path) -> None:
    subprocess.run([*script("gguf_files.py"), model, kind, target], check=True)


def write_ctranslate2(model: Path, target: Path) -> None:
    converter = Path(pytorch_python()).with_name("ct2-transformers-converter")
    files = ["--copy_files", "tokenizer.json", "preprocessor_config.json"]
    options = [f"--model={model}", f"--output_dir={target}", "--quantization=float32", "--force"]
    subprocess.run([converter, *options, *files], stdout=sys.stderr, check=True)
