"""The sampler draws the tokens that transformers' logits processors leave, as often as they should come."""

import numpy as np
import pytest
import torch
from transformers import (
    LogitsProcessorList,
    MinPLogitsWarper,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from harness import driver, run

DRAWS = 4000


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "min_p"),
    [
        (0.8, 0, 1, 0),
        (1.5, 20, 1, 0),
        (0.9, 0, 0.8, 0),
        (1.2, 0, 1, 0.05),
        (1.5, 30, 0.7, 0),
        (1.0, 0, 0.8, 0.1),
        (1.3, 40, 0.9, 0.08),
    ],
)
def test_draws_follow_transformers(tmp_path, temperature, top_k, top_p, min_p):
    logits = np.random.default_rng(0).normal(scale=4, size=3001).astype(np.float32)
    logits.tofile(tmp_path / "logits.f32")
    processors = LogitsProcessorList(
        [
            TemperatureLogitsWarper(temperature),
            TopKLogitsWarper(top_k or logits.size),
            TopPLogitsWarper(top_p),
            MinPLogitsWarper(min_p),
        ]
    )
    expected = DRAWS * processors(None, torch.from_numpy(logits)[None]).softmax(-1)[0].numpy()

    settings = map(str, (temperature, top_k, top_p, min_p, DRAWS))
    drawn = run(driver("sample_tokens"), tmp_path / "logits.f32", *settings).stdout.split()
    counts = np.bincount(np.array(drawn, dtype=int), minlength=logits.size)

    assert not counts[expected == 0].any()
    assert counts[expected > 15].all()
    assert (abs(counts - expected) <= 5 * np.sqrt(expected) + 3).all()
