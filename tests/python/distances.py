"""How far one array is from another."""

import numpy as np


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, as a fraction of the largest expected value. NaN if `actual` holds one."""
    assert actual.shape == expected.shape
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def mean_divergence(expected: np.ndarray, actual: np.ndarray) -> float:
    """The KL divergence of the second logits from the first, averaged over the rows."""
    p, q = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (expected.astype(float), actual.astype(float)))
    return float((np.exp(p) * (p - q)).sum(axis=1).mean())


def rms_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The length of the difference, as a fraction of that of the expected values."""
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
