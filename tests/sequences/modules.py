"""The PyTorch equivalents of the networks in networks.rs, which all take the same inputs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Arrays = dict[str, Tensor]


def turned(heads: Tensor, steps: Tensor, base: float) -> Tensor:
    """Rotary positions on (B, heads, T, width), as a product of complex numbers."""
    half = heads.shape[-1] // 2
    angles = steps[:, None] * base ** (-torch.arange(half, dtype=torch.float64) / half)
    pairs = torch.complex(heads[..., :half], heads[..., half:]) * torch.exp(1j * angles)
    return torch.cat([pairs.real, pairs.imag], dim=-1).to(heads.dtype)


def attend(
    qkv: Sequence[Tensor],
    heads: int,
    key_heads: int | None = None,
    mask: Tensor | None = None,
    causal: bool = False,
    base: float | None = None,
    bias: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    q, k, v = qkv
    q = q.unflatten(2, (heads, -1)).transpose(1, 2)
    k, v = (x.unflatten(2, (key_heads or heads, -1)).transpose(1, 2) for x in (k, v))
    key_steps = torch.arange(k.shape[2])
    query_steps = torch.arange(k.shape[2] - q.shape[2], k.shape[2])
    if base:
        q, k = turned(q, query_steps, base), turned(k, key_steps, base)
    visible = (key_steps <= query_steps[:, None]) | (not causal)
    if mask is not None:
        visible = visible & mask.bool()[:, None, None]
    if bias is not None:
        visible = torch.where(visible, bias, -torch.inf)
    y = F.scaled_dot_product_attention(q, k, v, attn_mask=visible, scale=scale, enable_gqa=True)
    return y.transpose(1, 2).flatten(2)


def attention() -> nn.Module:
    return nn.ModuleDict(
        {
            "key": nn.Linear(12, 4),
            "value": nn.Linear(12, 6),
            "fused": nn.Linear(12, 16),
        }
    )


def run_attention(m: nn.Module, inputs: Arrays) -> Arrays:
    x, memory = inputs["x"], inputs["memory"]
    mask, memory_mask = inputs["mask"], inputs["memory_mask"]
    keys, values, fused = m.key(memory), m.value(memory), m.fused(x).split([8, 4, 4], 2)
    return {
        "plain": attend([x, x, x], 3),
        "causal": attend(x.chunk(3, 2), 2, causal=True),
        "masked": attend([x, x, x], 4, mask=mask, causal=True),
        "cross": attend([x, memory, memory], 2, mask=memory_mask),
        "grouped": attend([x, keys, values], 6, 2, causal=True, base=100.0),
        "more_queries": attend([memory, x, x], 3, causal=True, base=50.0),
        "rotary": attend(fused, 2, 1, mask=mask, causal=True, base=10_000.0),
    }


def blocks() -> nn.Module:
    settings = {"batch_first": True, "dropout": 0.0}
    first = {"norm_first": True, "activation": "gelu", "bias": False, "layer_norm_eps": 1e-3}
    return nn.ModuleDict(
        {
            "own": nn.MultiheadAttention(12, 3, **settings),
            "cross": nn.MultiheadAttention(12, 2, bias=False, **settings),
            "last": nn.TransformerEncoderLayer(12, 4, 7, **settings),
            "first": nn.TransformerEncoderLayer(12, 2, 5, **settings, **first),
            "table": nn.Embedding(7, 12, padding_idx=2),
            "places": nn.Embedding(9, 12),
            "rms": nn.RMSNorm(12, eps=1e-4),
        }
    )


def sinusoids(steps: int, width: int) -> Tensor:
    angles = torch.arange(steps)[:, None] / 10_000 ** (torch.arange(width) // 2 * 2 / width)
    return torch.where(torch.arange(width) % 2 == 0, angles.sin(), angles.cos())


def run_blocks(m: nn.Module, inputs: Arrays) -> Arrays:
    x, memory, hidden = inputs["x"], inputs["memory"], inputs["memory_mask"] == 0
    later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
    embedded = m.table(inputs["tokens"].long()) + m.places.weight[: x.shape[1]]
    return {
        "own": m.own(x, x, x, attn_mask=later)[0],
        "cross": m.cross(x, memory, memory, key_padding_mask=hidden)[0],
        "last": m.last(memory, src_key_padding_mask=hidden),
        "first": m.first(x, src_mask=later),
        "tied": F.linear(m.rms(embedded), m.table.weight),
        "sinusoidal": x[..., :5] + sinusoids(x.shape[1], 5),
    }


def recurrent() -> nn.Module:
    both = {"batch_first": True, "bidirectional": True}
    return nn.ModuleDict(
        {
            "lstm": nn.LSTM(12, 5, batch_first=True),
            "gru": nn.GRU(12, 6, batch_first=True),
            "both_lstm": nn.LSTM(12, 3, **both),
            "both_gru": nn.GRU(12, 2, **both),
        }
    )


def on_real_steps(
    layer: nn.Module, x: Tensor, mask: Tensor, state: Tensor
) -> tuple[Tensor, Tensor]:
    """Runs a bidirectional layer on each example's real steps alone. `state` is gemmnet's."""
    outputs, states = [], []
    for steps, real, first in zip(x, mask.bool(), state, strict=True):
        parts, y = first.unflatten(1, (2, -1)), steps.new_zeros(len(steps), first.shape[1])
        if real.any():
            y[real], parts = layer(steps[real], tuple(parts) if len(parts) == 2 else parts[0])
            parts = torch.stack(parts) if isinstance(parts, tuple) else parts[None]
        outputs.append(y)
        states.append(parts.flatten(1))
    return torch.stack(outputs), torch.stack(states)


def run_recurrent(m: nn.Module, inputs: Arrays) -> Arrays:
    x, mask, state = inputs["x"], inputs["mask"], inputs["state"]
    lstm_steps, lstm_state = on_real_steps(m.both_lstm, x, mask, state)
    gru_steps, gru_state = on_real_steps(m.both_gru, x, mask, x.new_zeros(len(x), 1, 4))
    return {
        "lstm": m.lstm(x)[0],
        "gru": m.gru(x, state[None, :, 0].contiguous())[0],
        "lstm_steps": lstm_steps,
        "lstm_state": lstm_state,
        "lstm_hidden": lstm_state[:, 0],
        "gru_steps": gru_steps,
        "gru_hidden": gru_state[:, 0],
    }


def small() -> nn.Module:
    return nn.ModuleDict(
        {
            "token": nn.ParameterDict({"weight": torch.randn(1, 1, 12)}),
            "tokens_of_two_axes": nn.ParameterDict({"weight": torch.randn(2, 12)}),
            "offset": nn.ParameterDict({"weight": torch.randn(12)}),
            "norm": nn.LayerNorm(12, bias=False),
        }
    )


def run_small(m: nn.Module, inputs: Arrays) -> Arrays:
    x, kept = inputs["x"], inputs["mask"][..., None]
    positive = 0.5 * x.exp() + 1
    first = positive[:, :1]
    tokens = [m[name]["weight"].expand(len(x), -1, -1) for name in ("token", "tokens_of_two_axes")]
    largest = x.masked_fill(kept == 0, -torch.inf).max(dim=1).values
    return {
        "permuted": x.unflatten(2, (3, 4)).permute(0, 3, 1, 2),
        "sliced": x[:, 1:-1, 2:7],
        "last": x[:, -1],
        "difference": m.offset["weight"] - x,
        "quotient": x / first,
        "logarithm": positive.log(),
        "sum": x.sum(dim=2),
        "max": x.max(dim=2).values,
        "masked_sum": (x * kept).sum(dim=1),
        "masked_mean": (x * kept).sum(dim=1) / kept.sum(dim=1).clamp(min=1),
        "masked_max": torch.where(kept.any(dim=1), largest, 0),
        "with_tokens": torch.cat([tokens[0], x, tokens[1]], dim=1),
        "normal": m.norm(x),
    }


def biased() -> nn.Module:
    return nn.ModuleDict(
        {
            "near": nn.Embedding(2, 5),
            "key": nn.Linear(12, 6),
            "head": nn.Linear(12, 4, bias=False),
        }
    )


def run_biased(m: nn.Module, inputs: Arrays) -> Arrays:
    x, memory = inputs["x"], inputs["memory"]
    mask, memory_mask = inputs["mask"], inputs["memory_mask"]

    def near(keys: int) -> Tensor:
        distances = torch.arange(keys) - torch.arange(keys - x.shape[1], keys)[:, None]
        return m.near.weight[:, distances.clamp(-2, 2) + 2]

    grouped = [x, m.key(memory), m.key(memory)]
    by_key = (x @ memory.mT).tanh()[:, None, :1]
    by_head = m.head(memory).mT[:, :, None]
    own = near(x.shape[1])
    return {
        "scaled": attend([x, x, x], 3, scale=0.25),
        "relative": attend(x.chunk(3, 2), 2, mask=mask, causal=True, bias=own, scale=1.0),
        "relative_cross": attend([x, memory, memory], 2, bias=near(memory.shape[1])),
        "by_key": attend(grouped, 4, 2, bias=by_key),
        "by_head": attend(grouped, 4, 2, mask=memory_mask, bias=by_head, scale=0.5),
    }


CASES = {
    "attention": (attention, run_attention),
    "blocks": (blocks, run_blocks),
    "recurrent": (recurrent, run_recurrent),
    "small": (small, run_small),
    "biased": (biased, run_biased),
}
