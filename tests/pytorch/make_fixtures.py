"""Writes the fixtures beside it: seeded inputs, and what PyTorch makes of them in f64.

micromamba create -n gemmnet -c conda-forge pytorch-cpu
micromamba run -n gemmnet python tests/pytorch/make_fixtures.py
"""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler

Case = dict[str, Tensor]


def draw(*shape: int, scale: float = 1.0) -> Tensor:
    """Multiples of 1/256, which f32 holds exactly."""
    return (torch.randn(shape) * scale * 256).round() / 256


def state(prefix: str, module: nn.Module) -> Case:
    return {f"{prefix} {name}": value.clone() for name, value in module.state_dict().items()}


def scramble(module: nn.Module) -> Case:
    """Leaves no bias at 0 and no gain at 1, where a mistake could hide."""
    for name, value in module.state_dict().items():
        if name.endswith("running_var"):
            value.copy_(draw(*value.shape).abs() + 0.5)
        elif value.is_floating_point():
            value.copy_(draw(*value.shape, scale=0.5))
    return state("start", module)


def graph(wiring: Callable[..., Tensor], *modules: nn.Module) -> nn.Module:
    """Numbered modules, wired by a function of them and the inputs."""
    numbered = nn.Sequential(*modules)
    numbered.forward = partial(wiring, *modules)
    return numbered


def constant(*shape: int) -> nn.Module:
    return nn.ParameterDict({"weight": torch.zeros(shape)})


def layer(module: nn.Module | Callable[..., Tensor], *inputs: Tensor) -> Case:
    if not isinstance(module, nn.Module):
        module = graph(module)
    elif not isinstance(module, nn.Sequential):
        module = nn.Sequential(module)
    case = scramble(module)
    inputs = tuple(x.clone().requires_grad_(x.is_floating_point()) for x in inputs)
    case["output"] = module(*inputs)
    case["gradient output"] = draw(*case["output"].shape)
    case["output"].backward(case["gradient output"])
    named = [(f"x{index}", x) for index, x in enumerate(inputs)]
    case |= {f"input {name}": x for name, x in named}
    named += module.named_parameters()
    case |= {f"gradient {name}": x.grad for name, x in named if x.grad is not None}
    return case | {f"end {name}": statistic for name, statistic in module.named_buffers()}


def layers() -> dict[str, Case]:
    activations = {
        "relu": nn.ReLU(),
        "leaky relu": nn.LeakyReLU(0.2),
        "elu": nn.ELU(1.5),
        "sigmoid": nn.Sigmoid(),
        "tanh": nn.Tanh(),
        "gelu": nn.GELU(),
        "gelu tanh": nn.GELU("tanh"),
        "silu": nn.SiLU(),
        "softplus": nn.Softplus(),
    }
    cases = {}
    for name, activation in activations.items():
        cases[name] = layer(activation, draw(2, 19, scale=3))
        cases[f"fused {name}"] = layer(nn.Sequential(nn.Linear(4, 5), activation), draw(3, 4))
    x = draw(2, 3, 4)
    return cases | {
        "linear": layer(nn.Linear(7, 5), draw(3, 7)),
        "linear without bias": layer(nn.Linear(4, 5, bias=False), x),
        "shared linear": layer(graph(lambda f, x: f(f(x).tanh()), nn.Linear(4, 4)), x),
        "softmax": layer(nn.Softmax(-1), draw(2, 2, 19, scale=2)),
        "log softmax": layer(nn.LogSoftmax(-1), draw(2, 2, 19, scale=2)),
        "dropout in evaluation": layer(nn.Dropout(0.3).eval(), x),
        "layer norm": layer(nn.LayerNorm(19), draw(2, 2, 19) + 3),
        "layer norm with epsilon": layer(nn.LayerNorm(4, eps=0.1), x),
        "batch norm": layer(nn.BatchNorm1d(5), draw(7, 5) + 3),
        "batch norm of sequences": layer(nn.BatchNorm1d(3, eps=0.1, momentum=0.3), x),
        "batch norm in evaluation": layer(nn.BatchNorm1d(3).eval(), x),
        "embedding": layer(nn.Embedding(6, 4), torch.tensor([[5, 0, 2], [2, 2, 4]])),
        "add": layer(torch.add, x, draw(2, 3, 4)),
        "add broadcast": layer(torch.add, draw(2, 1, 4), draw(3, 1)),
        "mul": layer(torch.mul, x, draw(2, 3, 4)),
        "mul broadcast": layer(torch.mul, draw(3, 4), draw(2, 1, 4)),
        "add constant": layer(graph(lambda c, x: x + c.weight, constant(3, 4)), x),
        "mul constant": layer(graph(lambda c, x: c.weight * x, constant(4)), x),
        "scale": layer(lambda x: -1.75 * x, x),
        "concat": layer(lambda *xs: torch.cat(xs, 1), x, draw(2, 1, 4), draw(2, 2, 4)),
        "reshape": layer(lambda x: x.reshape(2, 6, 2), x),
        "mean": layer(lambda x: x.mean(1), x),
        "l2 normalize": layer(partial(functional.normalize, dim=-1), draw(2, 2, 19)),
        "stop gradient": layer(lambda x: x.detach() * x, x),
        "matmul": layer(torch.matmul, x, draw(2, 4, 5)),
        "matmul broadcast": layer(torch.matmul, draw(2, 1, 3, 4), draw(3, 4, 2)),
        "matmul transposed": layer(lambda x, y: x.mT @ y.mT, x, draw(5, 3)),
        "matmul constant left": layer(graph(lambda c, x: c.weight @ x, constant(5, 3)), x),
        "matmul constant right": layer(graph(lambda c, x: x @ c.weight, constant(4, 5)), x),
    }


def loss(function: Callable[..., Tensor], targets: Tensor) -> Case:
    """PyTorch has no weights for examples, so the weighted case repeats rows instead."""
    output, weights = draw(5, 4, scale=2).requires_grad_(), torch.tensor([2, 0, 1, 3, 1])
    case = {"output": output, "targets": targets, "weights": weights}
    for name, rows in ("plain", torch.arange(5)), ("weighted", torch.repeat_interleave(weights)):
        case[f"{name} loss"] = function(output[rows], targets[rows])
        (case[f"{name} gradient"],) = torch.autograd.grad(case[f"{name} loss"], output)
    return case


def losses() -> dict[str, Case]:
    classes = torch.tensor([0.5, 2.0, 1.25, 0.25])
    shares = (draw(5, 4).softmax(1) * 256).round() / 256
    cases = {}
    for kind, targets in ("labels", torch.tensor([3, 0, 1, 1, 2])), ("soft", shares):
        for name, function in {
            "plain": nn.CrossEntropyLoss(),
            "smoothed": nn.CrossEntropyLoss(label_smoothing=0.2),
            "class weights": nn.CrossEntropyLoss(classes),
            "both": nn.CrossEntropyLoss(classes, label_smoothing=0.2),
        }.items():
            cases[f"cross-entropy {kind} {name}"] = loss(function, targets)
    return cases | {
        "binary multi-label": loss(nn.BCEWithLogitsLoss(), (draw(5, 4) > 0).double()),
        "binary soft": loss(nn.BCEWithLogitsLoss(), shares),
        "mse": loss(nn.MSELoss(), draw(5, 4)),
        "mae": loss(nn.L1Loss(), draw(5, 4)),
        "huber": loss(nn.HuberLoss(), draw(5, 4)),
        "huber with delta": loss(nn.HuberLoss(delta=2.5), draw(5, 4)),
        "poisson": loss(nn.PoissonNLLLoss(), draw(5, 4, scale=3).abs().round()),
    }


def run(
    model: nn.Module,
    optimizer: optim.Optimizer,
    batches: Iterable[tuple[Tensor, Tensor]],
    function: Callable[..., Tensor],
    adjust_gradients: Callable[[], object] = lambda: None,
    schedule: lr_scheduler.LRScheduler | None = None,
) -> Case:
    history = []
    for x, targets in batches:
        optimizer.zero_grad()
        history.append(function(model(x), targets))
        history[-1].backward()
        adjust_gradients()
        optimizer.step()
        if schedule:
            schedule.step()
    return state("end", model) | {"losses": torch.stack(history)}


def optimizers() -> dict[str, Case]:
    model = nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 3))
    problem = scramble(model) | {"x": draw(6, 5), "targets": draw(6, 3)}

    def ten_steps(make: Callable[..., optim.Optimizer], l1: float = 0, **settings: object) -> Case:
        model.load_state_dict({name: problem[f"start {name}"] for name in model.state_dict()})

        def add_l1_decay() -> None:
            for param in model.parameters():
                param.grad += l1 * param.detach().sign()

        batches = [(problem["x"], problem["targets"])] * 10
        return run(model, make(model.parameters(), **settings), batches, nn.MSELoss(), add_l1_decay)

    def with_multipliers(params: Iterable[Tensor], **settings: float) -> optim.Optimizer:
        weight, bias, _frozen, last = params
        groups = [
            {"params": [weight], "lr": settings["lr"] * 0.5, "weight_decay": 3 * 0.1},
            {"params": [bias], "lr": settings["lr"] * 2, "weight_decay": 0},
            {"params": [last], "weight_decay": 0.1},
        ]
        return (optim.SGD if "momentum" in settings else optim.AdamW)(groups, **settings)

    cases = {"problem": problem}
    for name, make in {
        "sgd": partial(optim.SGD, lr=0.1),
        "momentum": partial(optim.SGD, lr=0.1, momentum=0.9),
        "nesterov": partial(optim.SGD, lr=0.1, momentum=0.9, nesterov=True),
        "adagrad": partial(optim.Adagrad, lr=0.1),
        "rmsprop": partial(optim.RMSprop, lr=0.01),
        "adadelta": partial(optim.Adadelta, lr=1.0),
        "adam": partial(optim.Adam, lr=0.02),
        "adamw": partial(optim.AdamW, lr=0.02),
    }.items():
        cases[name] = ten_steps(make)
        cases[f"{name} with decay"] = ten_steps(make, l1=0.01, weight_decay=0.1)
    return cases | {
        "adagrad tuned": ten_steps(optim.Adagrad, lr=0.1, eps=0.01),
        "rmsprop tuned": ten_steps(optim.RMSprop, lr=0.01, alpha=0.8, eps=0.01),
        "adadelta tuned": ten_steps(optim.Adadelta, lr=0.5, rho=0.7, eps=0.01),
        "adam tuned": ten_steps(optim.Adam, lr=0.02, betas=(0.7, 0.9), eps=0.01),
        "adamw tuned": ten_steps(optim.AdamW, lr=0.02, betas=(0.7, 0.9), eps=0.01),
        "momentum with multipliers": ten_steps(with_multipliers, lr=0.1, momentum=0.9),
        "adamw with multipliers": ten_steps(with_multipliers, lr=0.02),
    }


def rates(make: Callable[[optim.Optimizer], lr_scheduler.LRScheduler], *seen: float) -> Case:
    optimizer = optim.SGD([torch.zeros(1)], lr=1.0)
    schedule, factors = make(optimizer), []
    for time in range(20):
        factors.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step(*seen[time : time + 1])
    return {"factors": torch.tensor(factors)} | ({"losses": torch.tensor(seen)} if seen else {})


def warm_cosine(optimizer: optim.Optimizer, warm_up: int, length: int) -> lr_scheduler.LRScheduler:
    rise = lr_scheduler.LinearLR(optimizer, 1 / warm_up, total_iters=warm_up - 1)
    fall = lr_scheduler.CosineAnnealingLR(optimizer, length)
    return lr_scheduler.SequentialLR(optimizer, [rise, fall], [warm_up])


def schedules() -> dict[str, Case]:
    seen = [9, 8, 8, 8.5, 7.9999, 8, 7, 7, 7, 7, 7, 7, 7, 6, 6.5, 5, 5, 5, 5, 5]
    return {
        "step": rates(lambda o: lr_scheduler.StepLR(o, 6, 0.3)),
        "exp": rates(lambda o: lr_scheduler.ExponentialLR(o, 0.9)),
        "multistep": rates(lambda o: lr_scheduler.MultiStepLR(o, [3, 11, 11, 12], 0.3)),
        "poly": rates(lambda o: lr_scheduler.PolynomialLR(o, 15, 1.5)),
        "cosine": rates(lambda o: lr_scheduler.CosineAnnealingLR(o, 19, 0.05)),
        "one cycle": rates(lambda o: lr_scheduler.OneCycleLR(o, 1.0, 20, cycle_momentum=False)),
        "warm-up": rates(lambda o: warm_cosine(o, 4, 16)),
        "closure": rates(lambda o: lr_scheduler.LambdaLR(o, lambda t: 1 / (t + 2))),
        "plateau": rates(lambda o: lr_scheduler.ReduceLROnPlateau(o, "min", 0.5, 2), *seen),
    }


def networks() -> dict[str, Case]:
    x, labels = draw(37, 6), torch.randint(3, (37,))
    batches = list(zip(x.split(8), labels.split(8), strict=True)) * 10

    plain = nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 7), nn.ReLU(), nn.Linear(7, 3))
    first = scramble(plain)
    first |= run(plain, optim.SGD(plain.parameters(), 0.05, 0.9), batches, nn.CrossEntropyLoss())

    normed = nn.Sequential(
        *(nn.Linear(6, 9, bias=False), nn.BatchNorm1d(9), nn.GELU()),
        *(nn.Linear(9, 7), nn.LayerNorm(7), nn.SiLU(), nn.Linear(7, 3)),
    )
    second, adamw = scramble(normed), optim.AdamW(normed.parameters(), 0.02)
    clip = partial(nn.utils.clip_grad_norm_, list(normed.parameters()), 0.4)
    smoothed = nn.CrossEntropyLoss(label_smoothing=0.1)
    second |= run(normed, adamw, batches, smoothed, clip, warm_cosine(adamw, 5, 45))
    return {
        "problem": {"x": x, "labels": labels},
        "plain": first | {"prediction": plain.eval()(x)},
        "normalised": second | {"prediction": normed.eval()(x)},
    }


def encode(case: Case) -> str:
    def array(x: Tensor) -> list[object]:
        return [list(x.shape), [float(f"{value:.10g}") for value in x.flatten().tolist()]]

    return json.dumps({name: array(x) for name, x in case.items()}, separators=(",", ":"))


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    for topic in layers, losses, optimizers, schedules, networks:
        torch.manual_seed(7)
        lines = ",\n".join(f'"{name}":{encode(case)}' for name, case in topic().items())
        path = Path(__file__).with_name("fixtures") / f"{topic.__name__}.json"
        path.write_text(f"{{\n{lines}\n}}\n")
