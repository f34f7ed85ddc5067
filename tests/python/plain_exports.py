"""Exports plain graphs, and holds the result against ONNX Runtime's CPU provider on the original file."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

import npu
from harness import Argument, dunnock, dunnock_json
from onnx_graphs import Feeds

CPU = 0  # In the place of a soc_model.


def write(path: Path, text: str, ports: Mapping[str, Any], constants: Mapping[str, Any] | None = None) -> Path:
    """`text` is nodes in ONNX's own syntax. Results named y... are the outputs, and `[1, 2]` is an int64 constant.

    A port is an array, whose type and shape it takes, or a declaration such as "float[n, 4]".
    """
    arrays = {name: np.asarray(items) for name, items in (constants or {}).items()}

    def hoist(match: re.Match[str]) -> str:
        name = f"c{len(arrays)}"
        arrays[name] = np.array([int(word) for word in match[2].split(",") if word.strip()], np.int64)
        return match[1] + name

    text = re.sub(r"([(,]\s*)\[([-\d,\s]*)\]", hoist, text)
    header = '<ir_version: 11, opset_import: ["": 23, "com.microsoft": 1]>'
    declared = ", ".join(f"{kind} {name}" for name, kind in ports.items() if isinstance(kind, str))
    model = onnx.parser.parse_model(f"{header} test ({declared}) => () {{ {text} }}")
    for name, array in ports.items():
        if not isinstance(array, str):
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    results = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    path.write_bytes(model.SerializeToString())
    return path


def dim_flags(dims: Mapping[str, int]) -> list[Argument]:
    return [word for name, value in dims.items() for word in ("--dim", f"{name}={value}")]


def refusal(source: Path, dims: Mapping[str, int] | None = None) -> str:
    folder = source.with_suffix(".refused")
    done = dunnock("export", source, "-o", folder, *dim_flags(dims or {}), check=False)
    assert done.returncode == 1 and not folder.exists(), done.stderr
    return done.stderr


def trimmed(outputs: Feeds, name: str) -> np.ndarray:
    """An output without its padding, which must be zeros."""
    if f"{name}_shape" not in outputs:
        return outputs[name]
    whole = outputs[name].copy()
    inside = tuple(slice(size) for size in outputs[f"{name}_shape"])
    assert all(outputs[f"{name}_shape"] >= 0) and all(outputs[f"{name}_shape"] <= whole.shape), name
    part = whole[inside].copy()
    whole[inside] = 0
    assert not whole.any(), f"the padding of {name} is not zero"
    return part


def assert_alike(actual: np.ndarray, expected: np.ndarray, soc: int, what: str) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=what)
        return
    finite = np.isfinite(expected)
    if soc != CPU:  # The simulator has one pattern for all that is not finite.
        actual, expected = np.where(finite, actual, 0), np.where(finite, expected, 0)
    tolerance = 1e-2 if soc != CPU or expected.dtype == np.float16 else 2e-5
    scale = max(float(np.abs(expected[finite]).max(initial=0)), 1)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale / 2, err_msg=what)


@dataclass
class Export:
    source: Path
    dims: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        folder = self.source.with_suffix(".static")
        self.report = dunnock_json("export", self.source, "-o", folder, *dim_flags(self.dims))
        self.model = folder / "model.onnx"

    def open(self, soc: int) -> Any:
        return npu.on_cpu(self.model) if soc == CPU else npu.on_simulator(self.model, soc)

    def check(self, feeds: Iterable[Feeds], socs: Sequence[int] = (CPU, npu.SM8750)) -> None:
        judge = npu.on_cpu(self.source)
        runs = [(feed, npu.outputs(judge, feed)) for feed in feeds]
        assert runs
        for soc in socs:
            session = self.open(soc)
            for feed, expected in runs:
                actual = npu.outputs(session, feed)
                small = {name: array.tolist() for name, array in feed.items() if array.size <= 8}
                for name, array in expected.items():
                    assert_alike(trimmed(actual, name), array, soc, f"{name} on soc_model {soc} with {small}")
