"""The variational autoencoder in PyTorch, with fused Adam and no DataLoader."""

import torch
from rounds import BATCH, CODE, HIDDEN, PIXELS, REPEATS, THREADS, serve
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits


def main() -> None:
    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    encoder = nn.Sequential(
        nn.Linear(PIXELS, HIDDEN), nn.ReLU(inplace=True), nn.Linear(HIDDEN, 2 * CODE)
    )
    decoder = nn.Sequential(
        nn.Linear(CODE, HIDDEN), nn.ReLU(inplace=True), nn.Linear(HIDDEN, PIXELS)
    )
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-3, fused=True)
    pixels = torch.randn(REPEATS * BATCH, PIXELS).clamp(0, 1)

    def loss(x: Tensor) -> Tensor:
        mean, log_var = encoder(x).chunk(2, 1)
        code = mean + (0.5 * log_var).exp() * torch.randn_like(mean)
        divergence = 0.5 * (mean.square() + log_var.exp() - log_var - 1).sum(1)
        total: Tensor = (
            binary_cross_entropy_with_logits(decoder(code), x) + divergence.mean() / PIXELS
        )
        return total

    def run_round() -> None:
        for rows in torch.randperm(len(pixels)).split(BATCH):
            optimizer.zero_grad()
            loss(pixels.index_select(0, rows)).backward()
            optimizer.step()

    serve(run_round)


if __name__ == "__main__":
    main()
