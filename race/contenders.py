"""Who races on which workloads, and the environment that each gets."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import workload
from install import (
    build_baseline,
    build_gemmnet,
    build_onnxruntime,
    build_rust_peer,
    cache_folder,
    git,
    install_llama_cpp,
    install_pytorch,
    script,
    write_ctranslate2,
    write_gguf,
)
from models import Llama, Model
from workload import WORKLOAD_FILES, Kind, Workload

GEMMNET = "gemmnet"
BASELINE = "baseline"


@dataclass(frozen=True)
class Contender:
    name: str
    title: str
    runs: Callable[[Workload[Model]], bool]
    # This installs or builds what is missing, and returns the command that starts the contender.
    prepare: Callable[[], list[str]]
    # In workloads of these kinds, it may train on only the first rows of an epoch.
    may_shorten: tuple[Kind, ...] = ()
    # This writes the model in a workload's folder to a path, in the contender's own format.
    convert: Callable[[Path, Path], None] | None = None
    # Whether it multiplies with fewer bits than f32 has.
    is_narrow: bool = False

    def convert_once(self, folder: Path) -> None:
        converted = folder / self.name
        if self.convert and not converted.exists():
            unfinished = converted.with_suffix(".part")
            self.convert(folder, unfinished)
            unfinished.rename(converted)

    def environment(self, threads: int) -> dict[str, str]:
        if not is_peer(self.name):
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
            "JAX_COMPILATION_CACHE_DIR": str(cache_folder() / f"jax-compile-{threads}"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "TORCHINDUCTOR_CACHE_DIR": str(cache_folder() / "torch-compile"),
            # A pool of compiling processes would go on running while its parent is suspended.
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            # The compiler's test for vectors is slow, and on a busy machine it wrongly fails.
            "TORCHINDUCTOR_VEC_ISA_OK": "1",
        }


def is_peer(name: str) -> bool:
    return name not in (GEMMNET, BASELINE)


def of_kind(*kinds: Kind) -> Callable[[Workload[Model]], bool]:
    return lambda each: each.kind in kinds


def of_any_kind(_: Workload[Model]) -> bool:
    return True


def is_in_int8(each: Workload[Model]) -> bool:
    return isinstance(each.model, Llama) and each.model.int8


def named(*names: str) -> Callable[[Workload[Model]], bool]:
    return lambda each: each.name in names


def baseline(commit: str) -> Contender:
    """An earlier gemmnet, which runs the workloads that its own files name."""
    files = git("ls-tree", "--name-only", commit, *WORKLOAD_FILES).split()
    names = {row["name"] for file in files for row in json.loads(git("show", f"{commit}:{file}"))}
    build = partial(build_baseline, commit)
    return Contender(BASELINE, BASELINE, named(*names), build)


MLPS = (workload.TRAIN_MLP, workload.PREDICT_MLP)
CLASSIFIERS = (workload.TRAIN_MLP, workload.TRAIN_CONVNET)
NETWORKS = (*MLPS, workload.TRAIN_CONVNET)
SEQUENCES = (workload.TRAIN_GPT, workload.TRAIN_LSTM, workload.TRAIN_RECOMMENDER)
PUBLISHED = (workload.PREDICT_RESNET, workload.PREDICT_BERT)
build_burn_and_candle = partial(build_rust_peer, "burn-and-candle")
install_sentence_transformers = partial(install_pytorch, "with_sentence_transformers.py")

CONTENDERS = {
    contender.name: contender
    for contender in [
        Contender(GEMMNET, "gemmnet", of_any_kind, build_gemmnet),
        Contender(
            "jax",
            "JAX",
            of_kind(*NETWORKS, *SEQUENCES),
            partial(script, "with_jax.py"),
            (workload.TRAIN_CONVNET,),
        ),
        Contender(
            "pytorch",
            "PyTorch",
            of_kind(*NETWORKS, *SEQUENCES, *PUBLISHED, workload.GENERATE_GPT2, workload.MATMUL),
            install_pytorch,
            CLASSIFIERS,
        ),
        Contender(
            "pytorch-channels-last",
            "PyTorch, channels last",
            of_kind(workload.TRAIN_CONVNET),
            install_pytorch,
            CLASSIFIERS,
        ),
        # It compiles neither `nn.LSTM` nor sparse gradients.
        Contender(
            "torch-compile",
            "torch.compile",
            of_kind(*NETWORKS, workload.TRAIN_GPT),
            install_pytorch,
            CLASSIFIERS,
        ),
        Contender(
            "onnxruntime",
            "ONNX Runtime",
            of_kind(workload.PREDICT_MLP, *PUBLISHED),
            build_onnxruntime,
        ),
        Contender("burn", "burn", of_kind(*NETWORKS), build_burn_and_candle, CLASSIFIERS),
        Contender(
            "sklearn",
            "scikit-learn",
            of_kind(*MLPS),
            partial(script, "with_sklearn.py"),
            CLASSIFIERS,
        ),
        Contender(
            "candle", "candle", of_kind(*NETWORKS, *PUBLISHED), build_burn_and_candle, CLASSIFIERS
        ),
        Contender(
            "sentence-transformers",
            "sentence-transformers",
            of_kind(workload.EMBED),
            install_sentence_transformers,
        ),
        Contender(
            "sentence-transformers-onnx",
            "sentence-transformers, ONNX",
            of_kind(workload.EMBED),
            install_sentence_transformers,
        ),
        Contender(
            "transformers",
            "transformers",
            named("smollm2-decode", "smollm2-prompt"),
            partial(install_pytorch, "with_transformers.py"),
        ),
        Contender(
            "llama-cpp-bf16",
            "llama.cpp, bf16",
            named("smollm2-decode", "smollm2-prompt"),
            install_llama_cpp,
            convert=partial(write_gguf, "BF16"),
            is_narrow=True,
        ),
        Contender(
            "llama-cpp-q8",
            "llama.cpp, Q8_0",
            named("smollm2-decode-int8", "smollm2-prompt"),
            install_llama_cpp,
            convert=partial(write_gguf, "Q8_0"),
            is_narrow=True,
        ),
        Contender(
            "faster-whisper",
            "faster-whisper",
            of_kind(workload.TRANSCRIBE),
            partial(script, "with_faster_whisper.py"),
            convert=write_ctranslate2,
        ),
    ]
}

# A loop of fused multiply-adds on registers, which is started like a contender.
FMA_LOOP = Contender("peak", "The FMA loop", of_any_kind, build_gemmnet)


def title(name: str) -> str:
    return BASELINE if name == BASELINE else CONTENDERS[name].title
