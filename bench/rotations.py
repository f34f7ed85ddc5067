"""Simulates in PyTorch what a block Hadamard rotation of each linear layer's input would do for quantization.

Run it through scripts/venv.sh. It calibrates on the end of the text, scores its start, and prints Markdown.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

BLOCK = 64  # Of the rotation, and of the weights' groups.
WINDOW, SCORED_WINDOWS, CALIBRATION_WINDOWS = 512, 2, 12
HADAMARD = torch.ones(1, 1)
while len(HADAMARD) < BLOCK:
    HADAMARD = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, HADAMARD)


def rotate(x: Tensor) -> Tensor:
    """Along the last axis. It is its own inverse."""
    return (x.reshape(-1, BLOCK) @ HADAMARD).reshape(x.shape)


def snap(x: Tensor, step: Tensor, zero: Tensor, levels: int) -> Tensor:
    return ((x / step).round() + zero).clamp(0, levels).sub(zero).mul(step)


def four_bits(weights: Tensor, moments: Tensor | None) -> Tensor:
    """Rounds to each group's range, with error feedback if there are moments."""
    groups = weights.reshape(len(weights), -1, BLOCK)
    step = (groups.amax(2) - groups.amin(2)) / 15
    zero = (-groups.amin(2) / step).round()
    if moments is None:
        return snap(groups, step[..., None], zero[..., None], 15).reshape(weights.shape)
    order = moments.diag().argsort()
    damped = moments[order][:, order] + 0.1 * moments.diag().mean() * torch.eye(len(order))
    upper = torch.linalg.cholesky(damped, upper=True)
    upper = (upper / upper.diag()[:, None]).contiguous()
    exact, step, zero = weights.T[order], step.T[order // BLOCK], zero.T[order // BLOCK]
    errors = torch.zeros_like(exact)
    for first in reversed(range(0, len(order), BLOCK)):
        end = first + BLOCK
        wanted = exact[first:end] + upper[first:end, end:] @ errors[end:]
        for j in reversed(range(first, end)):
            errors[j] = exact[j] - snap(wanted[j - first] + upper[j, j:end] @ errors[j:end], step[j], zero[j], 15)
    return (exact - errors)[order.argsort()].T


class Layer(torch.nn.Module):
    """Stands in for a linear layer without a bias. It learns about its inputs until it is first configured."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.exact = self.weights = weights
        self.moments = torch.zeros(weights.shape[1], weights.shape[1])
        self.ranges = {rotated: torch.zeros(2) for rotated in (False, True)}
        self.prepare: Callable[[Tensor], Tensor] = self.learn

    def learn(self, x: Tensor) -> Tensor:
        self.moments += x[0, 1:].T @ x[0, 1:]
        for rotated, seen in ((False, x), (True, rotate(x))):
            self.ranges[rotated] = torch.stack(torch.cat([self.ranges[rotated], torch.stack(seen.aminmax())]).aminmax())
        return x

    def quantize_weights(self, rotated: bool, calibrated: bool) -> None:
        turn = rotate if rotated else torch.clone
        squares = self.moments.diag()
        scales = (squares / squares.mean() + 1e-4) ** (0.2 if calibrated else 0)
        moments = turn(turn(self.moments / scales / scales[:, None]).T) if calibrated else None
        self.weights = turn(four_bits(turn(self.exact * scales), moments)) / scales
        self.prepare = lambda x: x

    def quantize_inputs(self, rotated: bool, bits: int) -> None:
        turn = rotate if rotated else torch.clone
        low, high = self.ranges[rotated]
        step = (high - low) / (2**bits - 1)
        self.weights = self.exact
        self.prepare = lambda x: turn(snap(turn(x), step, (-low / step).round(), 2**bits - 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.prepare(x) @ self.weights.T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(options.model)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    ids = torch.tensor(tokenizer(options.text.read_text())["input_ids"])
    scored = ids[: SCORED_WINDOWS * WINDOW].reshape(-1, WINDOW)

    def predict() -> Tensor:
        logits: Tensor = model(scored, logits_to_keep=WINDOW // 2).logits
        return logits.log_softmax(2)

    exact = predict()
    layers = []
    for name, module in list(model.model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            layers.append(Layer(module.weight.data))
            model.model.set_submodule(name, layers[-1])
    for window in ids[-CALIBRATION_WINDOWS * WINDOW :].reshape(-1, 1, WINDOW):
        model.model(window)

    rows: dict[str, Callable[[Layer, bool], None]] = {
        "4-bit weights, rounded": lambda layer, rotated: layer.quantize_weights(rotated, False),
        "4-bit weights, with scaling and feedback": lambda layer, rotated: layer.quantize_weights(rotated, True),
        "16-bit inputs, one range a tensor": lambda layer, rotated: layer.quantize_inputs(rotated, 16),
        "8-bit inputs, one range a tensor": lambda layer, rotated: layer.quantize_inputs(rotated, 8),
    }
    print("| KL divergence with | As they are | Rotated |\n|---|---|---|")
    for label, configure in rows.items():
        cells = []
        for rotated in (False, True):
            for layer in layers:
                configure(layer, rotated)
            cells.append(f"{(exact.exp() * (exact - predict())).sum(2).mean():.3g}")
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
