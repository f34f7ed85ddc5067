"""Opens ONNX files on ONNX Runtime's CPU provider, or on Qualcomm's HTP simulator with CPU fallback forbidden."""

import functools
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import onnxruntime as ort
import pytest

SM8550, SM8750 = 43, 69  # soc_model numbers. Without one, the simulator computes in float32 and hides fp16's faults.

_REFUSAL = re.compile(r"Validation FAILED[^\n]*\n((?:\tOperator type[^\n]*\n)+)\s*REASON : ([^\n]*)")
_NODE = re.compile(r"Operator type: (\S+) Node name: (.*?) Node index")
_ERROR = re.compile(r"\[E:[^\]]*\] ([^\n\x1b]*)")


class RefusedError(Exception):
    """The NPU does not take the whole graph. The message names the nodes, where the provider's log does."""


def on_cpu(model: Path | bytes) -> ort.InferenceSession:
    """Unoptimized, so that every node is computed as it is written."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def on_simulator(model: Path | bytes, soc: int = SM8750, save_as: Path | None = None) -> ort.InferenceSession:
    """Compiles the whole graph for the chip, or raises RefusedError. Skips the test where QNN is not installed.

    `save_as` gets an EPContext model, with its binary beside it.
    """
    with _standard_error_caught():
        try:
            return _compile(model, soc, log_level=3, save_as=save_as)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            failure = error
    with _standard_error_caught() as log:  # Only the verbose log names nodes, and it is too slow to be always on.
        try:
            return _compile(model, soc, log_level=0)
        except Exception:
            log.seek(0)
            raise RefusedError(_reasons(log.read().decode(errors="replace")) or str(failure)) from failure


def outputs(session: ort.InferenceSession, feed: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Every output by name. What the graph does not take of `feed` is left out."""
    taken = {spec.name: feed[spec.name] for spec in session.get_inputs()}
    return dict(zip((spec.name for spec in session.get_outputs()), session.run(None, taken), strict=True))


@functools.cache
def _devices() -> list[ort.OrtEpDevice]:
    qnn = pytest.importorskip("onnxruntime_qnn")
    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]


def _compile(model: Path | bytes, soc: int, log_level: int, save_as: Path | None = None) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = log_level
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    if save_as:
        options.add_session_config_entry("ep.context_enable", "1")
        options.add_session_config_entry("ep.context_file_path", str(save_as))
    options.add_provider_for_devices(_devices(), {"backend_type": "htp", "soc_model": str(soc)})
    return ort.InferenceSession(model, options, enable_fallback=0)  # Or Python retries a failure on the CPU.


@contextmanager
def _standard_error_caught() -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def _reasons(log: str) -> str:
    refused = [
        f"{op} '{name}': {why.strip()}" for nodes, why in _REFUSAL.findall(log) for op, name in _NODE.findall(nodes)
    ]
    return "; ".join(list(dict.fromkeys(refused or _ERROR.findall(log)))[:8])
