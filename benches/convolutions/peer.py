"""Times PyTorch's convolutions for `main.rs`, in whichever of its two layouts is faster."""

import json
import sys
import time
from typing import Any

import torch


class Convolution:
    def __init__(self, case: dict[str, Any], layout: Any) -> None:
        images, channels, side = case["input"]
        sizes = channels, case["outputs"], case["size"], case["stride"], case["padding"]
        if case["is_transposed"]:
            layer = torch.nn.ConvTranspose2d(*sizes)
        else:
            layer = torch.nn.Conv2d(*sizes, groups=channels)
        self.layer = layer.to(memory_format=layout)
        self.x = torch.randn(images, channels, side, side).contiguous(memory_format=layout)
        self.dy = torch.randn_like(self.layer(self.x.requires_grad_()))

    def times(self, passes: int) -> dict[str, float]:
        """Returns the seconds of one pass."""
        forward = 0.0
        start = time.perf_counter()
        for _ in range(passes):
            before = time.perf_counter()
            y = self.layer(self.x)
            forward += time.perf_counter() - before
            torch.autograd.grad(y, [self.x, *self.layer.parameters()], self.dy)
        whole = time.perf_counter() - start
        return {"forward": forward / passes, "with_backward": whole / passes}

    def trial(self) -> float:
        """Returns the best of a few passes, of which the first compiles the kernels."""
        return min(self.times(1)["with_backward"] for _ in range(3))


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    layouts = [torch.channels_last, torch.contiguous_format]
    for request in map(json.loads, sys.stdin):
        answer = None
        if "case" in request:
            both = [Convolution(request["case"], layout) for layout in layouts]
            fastest = min(both, key=Convolution.trial)
        else:
            answer = fastest.times(request["passes"])
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
