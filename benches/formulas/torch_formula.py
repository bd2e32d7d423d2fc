"""The formula of ten operations in eager PyTorch, forward and backward."""

import torch
from rounds import REPEATS, THREADS, serve


def main() -> None:
    torch.set_num_threads(THREADS)
    a, b, c = (torch.randn(1000, 1000, requires_grad=True) for _ in range(3))
    output_gradient = torch.randn(1000, 1000)

    def run_round() -> None:
        for _ in range(REPEATS):
            y = (a + (b * 0.5).exp() * c).tanh() * a.sigmoid() - b * c + 1
            torch.autograd.grad(y, [a, b, c], output_gradient)

    serve(run_round)


if __name__ == "__main__":
    main()
