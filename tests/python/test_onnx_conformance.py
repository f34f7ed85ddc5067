"""Every node case of ONNX's conformance suite through `dunnock exec`: right, or refused by name, and never wrong."""

import os
import pickle
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from onnx_graphs import attempt

SUPPORTED_OPS = {
    *("Abs", "Add", "And", "ArgMax", "Attention", "Cast", "CastLike", "Ceil", "Clip", "Concat", "Constant"),
    *("ConstantOfShape", "Cos", "CumSum", "DequantizeLinear", "Div", "DynamicQuantizeLinear", "Equal", "Erf", "Exp"),
    *("Expand", "Flatten", "Floor", "Gather", "GatherElements", "GatherND", "Gelu", "Gemm", "Greater"),
    *("GreaterOrEqual", "Identity", "If", "IsInf", "IsNaN", "LayerNormalization", "Less", "LessOrEqual", "Log"),
    *("MatMul", "MatMulInteger", "Max", "Min", "Mod", "Mul", "Neg", "NonZero", "Not", "Or", "Pad", "Pow"),
    *("QuantizeLinear", "RMSNormalization", "Range", "Reciprocal", "ReduceLogSumExp", "ReduceMax", "ReduceMean"),
    *("ReduceMin", "ReduceProd", "ReduceSum", "Relu", "Reshape", "RotaryEmbedding", "Round", "ScatterND", "Shape"),
    *("Sigmoid", "Sign", "Sin", "Size", "Slice", "Softmax", "Softplus", "Split", "Sqrt", "Squeeze", "Sub", "Sum"),
    *("Tanh", "Tile", "Transpose", "Trilu", "Unsqueeze", "Where", "Xor"),
    *("BatchNormalization", "LogSoftmax", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare"),
}
SUPPORTED_TYPES = {
    *("FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "BOOL"),
    *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
}


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float


def load_cases(folder: Path) -> list[Case]:
    """The onnx package computes its cases when asked, which takes most of a minute, so they are kept."""
    path = folder / f"{onnx.__version__}.pickle"
    if not path.exists():
        from onnx.backend.test.loader import load_model_tests

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cases = load_model_tests(kind="node")
        rows = [(c.name, c.model, *data, c.rtol, c.atol) for c in cases for data in c.data_sets]
        path.with_suffix(".part").write_bytes(pickle.dumps(rows))
        path.with_suffix(".part").replace(path)
    return [Case(*row) for row in pickle.loads(path.read_bytes())]


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def type_name(port: onnx.ValueInfoProto) -> str:
    kind = port.type.WhichOneof("value")
    return (
        TensorProto.DataType.Name(port.type.tensor_type.elem_type) if kind == "tensor_type" else kind[: -len("_type")]
    )


def obstacles(case: Case) -> set[str]:
    """The names of the ops, modes and types that put a case out of reach."""
    graph = case.model.graph
    ops = {node.op_type for node in nodes_of(graph) if node.domain or node.op_type not in SUPPORTED_OPS}
    modes = {each.name for node in nodes_of(graph) for each in node.attribute if each.i} & {"training_mode"}
    return ops | modes | ({type_name(port) for port in (*graph.input, *graph.output)} - SUPPORTED_TYPES)


def as_array(value: object) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def difference(case: Case, folder: Path) -> str | None:
    for port, value in zip(case.model.graph.output, case.outputs, strict=True):
        expected, actual = as_array(value), np.load(folder / f"{port.name}.npy")
        rtol = case.rtol
        if expected.dtype.name == "bfloat16" and actual.dtype == "V2":
            # A .npy file holds it as two bytes, and ONNX's own runner allows it two units in the last place.
            actual, expected, rtol = actual.view(expected.dtype).astype(float), expected.astype(float), max(rtol, 2**-6)
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{port.name} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
        if expected.dtype.kind == "f":
            close = np.isclose(actual.astype(float), expected.astype(float), rtol, case.atol, equal_nan=True)
        else:
            close = actual == expected
        if not close.all():
            return f"{port.name} has {actual[~close][:3]} for {expected[~close][:3]}"
    return None


def fault(case: Case, folder: Path) -> str | None:
    folder.mkdir()
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    ports = zip(case.model.graph.input, case.inputs, strict=True)
    feeds = {port.name: as_array(value) for port, value in ports if type_name(port) in SUPPORTED_TYPES}
    done = attempt(folder / "model.onnx", feeds)
    if done.returncode == 0:
        return difference(case, folder / "out")
    message = done.stderr.replace(str(folder), "")
    named = any(name.lower() in message.lower() for name in obstacles(case))
    return None if named else f"refused, without naming one of {obstacles(case) or '{}'}: {message.strip()}"


@pytest.fixture(scope="module")
def cases(pytestconfig: pytest.Config) -> list[Case]:
    return load_cases(pytestconfig.cache.mkdir("onnx-conformance"))


def assert_no_faults(cases: list[Case], folder: Path) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        texts = pool.map(fault, cases, (folder / str(index) for index in range(len(cases))))
    faults = [f"{case.name}: {text}" for case, text in zip(cases, texts, strict=True) if text]
    assert not faults, f"{len(faults)} of {len(cases)} cases:\n" + "\n".join(faults)


def test_every_case_of_supported_ops_and_types_passes(cases: list[Case], tmp_path: Path) -> None:
    supported = [case for case in cases if not obstacles(case)]
    assert len({case.name for case in supported}) >= 560
    assert {node.op_type for case in supported for node in nodes_of(case.model.graph)} == SUPPORTED_OPS
    assert_no_faults(supported, tmp_path)


def test_every_other_case_is_refused_by_name_or_right(cases: list[Case], tmp_path: Path) -> None:
    others = [case for case in cases if obstacles(case)]
    assert others
    assert_no_faults(others, tmp_path)
