"""Builds small ONNX graphs, and runs them through `dunnock exec` and through ONNX Runtime."""

import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from harness import Argument, dunnock, dunnock_json

Feeds = Mapping[str, np.ndarray]
node = helper.make_node


def value(
    name: str, shape: Sequence[int | str | None] | None = None, kind: int = TensorProto.FLOAT
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def constant(name: str, items: Any, dtype: Any = np.int64) -> TensorProto:
    return numpy_helper.from_array(np.array(items, dtype), name)


def graph_of(
    nodes: Iterable[onnx.NodeProto],
    inputs: Iterable[onnx.ValueInfoProto],
    outputs: Iterable[onnx.ValueInfoProto | str],
    constants: Iterable[TensorProto] = (),
) -> onnx.GraphProto:
    """An output that is only a name has no declared type."""
    declared = [onnx.ValueInfoProto(name=each) if isinstance(each, str) else each for each in outputs]
    return helper.make_graph(list(nodes), "test", list(inputs), declared, list(constants))


def save(path: Path, graph: onnx.GraphProto, opset: int = 18, functions: Sequence[onnx.FunctionProto] = ()) -> Path:
    opsets = [helper.make_opsetid(*each) for each in [("", opset), ("com.microsoft", 1), ("local", 1)]]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def exec_arguments(model: Path, feeds: Feeds, folder: Path) -> list[Argument]:
    arguments: list[Argument] = ["exec", model, "-o", folder / "out"]
    for index, (name, array) in enumerate(feeds.items()):
        np.save(folder / f"input{index}.npy", array)
        arguments += ["--input", f"{name}={folder}/input{index}.npy"]
    return arguments


def execute(model: Path, feeds: Feeds, *flags: Argument) -> dict[str, np.ndarray]:
    result = dunnock_json(*exec_arguments(model, feeds, model.parent), *flags)
    return {output["name"]: np.load(model.parent / "out" / output["file"]) for output in result["outputs"]}


def attempt(model: Path, feeds: Feeds) -> subprocess.CompletedProcess[str]:
    return dunnock(*exec_arguments(model, feeds, model.parent), check=False)


def refusal(model: Path, feeds: Feeds) -> str:
    done = attempt(model, feeds)
    assert done.returncode == 1, done.stderr
    return done.stderr


def session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def assert_like_runtime(model: Path, feeds: Feeds, *flags: Argument) -> dict[str, np.ndarray]:
    judge = session(model)
    ours = execute(model, feeds, *flags)
    assert list(ours) == [output.name for output in judge.get_outputs()]
    for (name, actual), expected in zip(ours.items(), judge.run(None, dict(feeds)), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        if actual.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=name)
    return ours
