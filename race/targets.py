"""The speeds that gemmnet aims for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """The least that gemmnet's speed over its rival's should be, on each kind of CPU."""

    avx2: float
    avx512: float
    # The rival is the fastest of these, or of all peers if none is named.
    rivals: tuple[str, ...] = ()
    # With this, the rival is gemmnet itself on that workload, and speed is in examples a second.
    own_workload: str | None = None
    # gemmnet should meet this target against other rivals too.
    also: "Target | None" = None
    # gemmnet should also be faster than each of these peers.
    ahead_of: tuple[str, ...] = ()
    # A batch should take gemmnet at most so many times as long as one of this smaller workload.
    at_most_times: tuple[float, str] | None = None
    # gemmnet's peak memory should be below that of each of these contenders.
    less_memory_than: tuple[str, ...] = ()

    def ratio(self, cpu_kind: str | None) -> float:
        return self.avx512 if cpu_kind == "AVX-512" else self.avx2

    def is_ratio_to(self, contender: str) -> bool:
        return contender in self.rivals or bool(self.also and self.also.is_ratio_to(contender))


PYTORCH_FORMS = ("pytorch", "pytorch-channels-last", "torch-compile")


def for_resnet(avx2: float, avx512: float) -> Target:
    return Target(avx2, avx512, rivals=("onnxruntime",), ahead_of=("pytorch", "candle"))


def for_minilm(avx2: float, avx512: float) -> Target:
    return Target(avx2, avx512, rivals=("onnxruntime", "pytorch"), ahead_of=("candle",))


TARGETS = {
    "mnist-b32-sgd": Target(avx2=1.12, avx512=1.25),
    "mnist-b128-adam": Target(avx2=1.12, avx512=1.15),
    "wide-b256-adam": Target(avx2=1.15, avx512=1.15),
    "tiny-b32-adam": Target(avx2=1.35, avx512=1.6),
    "serve-b1": Target(avx2=1.5, avx512=1.5, rivals=("onnxruntime",)),
    "serve-b256": Target(avx2=0.93, avx512=0.97),
    "bmm-28": Target(avx2=1, avx512=1),
    "bmm-128": Target(avx2=1, avx512=1),
    "lenet-b64": Target(avx2=1.3, avx512=1.3, less_memory_than=PYTORCH_FORMS),
    "vgg-b64": Target(avx2=1.25, avx512=1.25, less_memory_than=PYTORCH_FORMS),
    "gpt-b12": Target(avx2=1.2, avx512=1.3),
    "lstm-b32": Target(avx2=1, avx512=1, rivals=("pytorch",)),
    "recommender-b256": Target(avx2=3, avx512=3, rivals=("pytorch",)),
    "recommender-10x": Target(
        avx2=3, avx512=3, rivals=("pytorch",), at_most_times=(1.5, "recommender-b256")
    ),
    "resnet18-b1": for_resnet(avx2=1.35, avx512=1.25),
    "resnet18-b16": for_resnet(avx2=1.1, avx512=1.1),
    "minilm-1x32": for_minilm(avx2=1, avx512=1.2),
    "minilm-16x128": for_minilm(avx2=1.05, avx512=1.2),
    "minilm-banking77": Target(avx2=1.3, avx512=1.5),
    "distilgpt2": Target(avx2=1.3, avx512=1.3, rivals=("pytorch",)),
    "smollm2-decode": Target(
        avx2=0.9,
        avx512=1,
        rivals=("llama-cpp-bf16",),
        also=Target(avx2=2, avx512=2.5, rivals=("transformers",)),
    ),
    "smollm2-decode-int8": Target(avx2=0.6, avx512=0.8, rivals=("llama-cpp-q8",)),
    "smollm2-decode-b8": Target(avx2=2.2, avx512=4, own_workload="smollm2-decode"),
    "smollm2-prompt": Target(avx2=1, avx512=1.3, rivals=("llama-cpp-q8", "transformers")),
    "whisper-tiny": Target(avx2=1, avx512=1),
}
