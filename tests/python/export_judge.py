"""What ONNX Runtime computes from an exported decoder."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph

from distances import relative_error
from harness import dunnock
from onnx_mutants import MUTATIONS, mutant_of

EXACT = ("--weights", "f32", "--kv", "f32")


def runtime_logits(
    graph: Path | bytes, head_size: int, groups: list[list[int]], fuse: bool = True, room: int = 0
) -> np.ndarray:
    """Each group is a step. The cache grows, except that a windowed one is a buffer of `room` rows."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not fuse:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    shapes = {port.name: port.shape for port in session.get_inputs()}
    pasts = [name for name in shapes if name.startswith("past_key_values.")]
    held = {name: room if "sliding" in str(shapes[name][2]) else 0 for name in pasts}
    cache = {name: np.zeros((1, shapes[name][1], held[name], head_size), np.float32) for name in pasts}
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in pasts)]
    rows, length = [], 0
    for group in groups:
        length += len(group)
        step = {"input_ids": group, "attention_mask": [1] * length, "position_ids": range(length - len(group), length)}
        feed = {name: np.array([values], np.int64) for name, values in step.items() if name in shapes}
        logits, *presents = session.run(wanted, feed | cache)
        cache = dict(zip(pasts, presents, strict=True))
        rows.append(logits[0])
    return np.concatenate(rows)


def in_float32(folder: Path) -> onnx.ModelProto:
    graph = onnx.load(folder / "model.onnx")
    for attribute in (attribute for node in graph.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1  # ONNX Runtime then multiplies in float32 too.
    return graph


def check_mutants(export: Path, head_size: int, groups: list[list[int]], scratch: Path) -> None:
    """Each seeded change to the export gives ONNX Runtime's logits, or is refused by name."""
    folder = shutil.copytree(export, scratch / "model", ignore=shutil.ignore_patterns("model.onnx*"))
    graph = in_float32(export)
    usual = runtime_logits(graph.SerializeToString(), head_size, groups)
    tokens = ";".join(",".join(map(str, group)) for group in groups)
    honoured = 0
    for seed in range(4 * len(MUTATIONS)):
        mutant, change = mutant_of(graph, seed)
        onnx.save(mutant, folder / "model.onnx")
        done = dunnock("logits", folder, "--tokens", tokens, "-o", folder / "y.npy", *EXACT, "--no-cache", check=False)
        if done.returncode != 0:
            assert re.search(r"'[^']+'|the context holds|its logits are", done.stderr.splitlines()[-1]), (
                seed,
                change,
                done.stderr,
            )
            continue
        for guard in (node for node in mutant.graph.node if node.op_type == "IsNaN"):
            guard.op_type = "IsInf"  # Raised attention does not hide a NaN, so the judge must not either.
        try:
            expected = runtime_logits(mutant.SerializeToString(), head_size, groups, fuse=False)
        except (Fail, InvalidArgument, InvalidGraph):
            continue
        if np.isfinite(expected).all():
            # Some mutants magnify rounding: ONNX Runtime differs from itself by 1.4e-4 when the steps are regrouped.
            assert relative_error(np.load(folder / "y.npy"), expected) < 4e-4, (seed, change)
            honoured += relative_error(usual, expected) > 1e-3
    assert honoured >= len(MUTATIONS)  # Changes that the comparison would have caught, had they been lost.
