"""Seeded graphs and ONNX's conformance cases through `dunnock export`: right, or refused by name, and never wrong.
The seeded ones also go through `dunnock exec`, and neither may refuse them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest

import npu
from harness import dunnock
from onnx_graphs import Feeds, execute
from plain_exports import CPU, Export, assert_alike, dim_flags, trimmed
from random_graphs import random_graph
from test_onnx_conformance import Case, as_array, load_cases, obstacles

# Their numbers are past fp16's range or digits, or tell NaN from infinity.
BEYOND_FP16 = re.compile(
    r"dynamicquantizelinear|isinf|isnan|large_number|large_sum|mod_float_edge_cases|reduce_prod_default_axes_keepdims_ex"
)
REFUSAL = re.compile(r"(node|input|output) '[^']*': \w")


def check_exec(source: Path, feeds: Sequence[Feeds]) -> None:
    judge = npu.on_cpu(source)
    for feed in feeds:
        actual = execute(source, {port.name: feed[port.name] for port in judge.get_inputs()})
        for name, expected in npu.outputs(judge, feed).items():
            assert_alike(actual[name], expected, CPU, f"{name} from exec")


def sweep(folder: Path, seeds: Sequence[int], socs: tuple[int, ...]) -> None:
    faults = []
    for seed in seeds:
        source, feeds, text = random_graph(seed, folder / f"{seed}.onnx")
        try:
            Export(source).check(feeds, socs)
            if CPU in socs:
                check_exec(source, feeds)
        except (Exception, pytest.fail.Exception) as error:  # One fault must not hide the others.
            faults.append(f"seed {seed}: {' '.join(str(error).split())[:600]}\n{text}")
    assert not faults, f"{len(faults)} of {len(seeds)} graphs:\n" + "\n".join(faults)


def test_seeded_graphs_on_the_cpu_provider(tmp_path: Path) -> None:
    sweep(tmp_path, range(25), (CPU,))


# The simulator is slow, so it gets a sample, with each seed that has shown a fault of the HTP.
CANCELLING = 43022
SEEDS = {
    CPU: [*range(2000), CANCELLING],
    npu.SM8550: [*range(43000, CANCELLING), *range(CANCELLING + 1, 43040), 43094],
    npu.SM8750: [*range(69000, 69040), 345],
}


@pytest.mark.slow
@pytest.mark.parametrize("soc", SEEDS)
def test_many_seeded_graphs(tmp_path: Path, soc: int) -> None:
    sweep(tmp_path, SEEDS[soc], (soc,))


@pytest.mark.slow
@pytest.mark.xfail(strict=True, reason="On the HTP a ReduceSum that cancels leaves 1e-7, which NonZero counts")
def test_a_sum_that_cancels_is_zero(tmp_path: Path) -> None:
    sweep(tmp_path, [CANCELLING], (npu.SM8550,))


def frozen_inputs(feed: dict[str, np.ndarray]) -> dict[str, int]:
    small = {name: a for name, a in feed.items() if a.dtype in (np.int64, np.int32) and a.ndim <= 1 and a.size <= 16}
    return {
        name if array.size == 1 else f"{name}_{index}": int(item)
        for name, array in small.items()
        for index, item in enumerate(array.flat)
    }


def conforms(case: Case, folder: Path, soc: int) -> bool:
    """False if it is refused, even with its small integer inputs frozen."""
    source = folder / "case.onnx"
    source.write_bytes(case.model.SerializeToString())
    graph = case.model.graph
    feed = {port.name: as_array(value) for port, value in zip(graph.input, case.inputs, strict=True)}
    for dims in ({}, frozen_inputs(feed)):
        done = dunnock("export", source, "-o", folder / "out", *dim_flags(dims), check=False)
        if done.returncode == 0:
            break
    else:
        assert REFUSAL.search(done.stderr) or "--dim" in done.stderr, done.stderr
        return False
    model = folder / "out" / "model.onnx"
    actual = npu.outputs(npu.on_cpu(model) if soc == CPU else npu.on_simulator(model, soc), feed)
    for port, value in zip(graph.output, case.outputs, strict=True):
        assert_alike(trimmed(actual, port.name), as_array(value), soc, port.name)
    return True


@pytest.mark.slow
@pytest.mark.parametrize("soc", [CPU, npu.SM8750])
def test_conformance_cases(pytestconfig: pytest.Config, tmp_path: Path, soc: int) -> None:
    cases = [case for case in load_cases(pytestconfig.cache.mkdir("onnx-conformance")) if not obstacles(case)]
    if soc != CPU:
        cases = sorted((case for case in cases if not BEYOND_FP16.search(case.name)), key=lambda case: case.name)[::4]
    faults, refused = [], []
    for case in cases:
        try:
            if not conforms(case, tmp_path, soc):
                refused.append(case.name)
        except Exception as error:  # One fault must not hide the others.
            faults.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not faults, f"{len(faults)} of {len(cases)} cases:\n" + "\n".join(faults)
    assert len(refused) <= len(cases) // 8, refused  # Most have ports of float64, bfloat16, uint32 or uint64.


@pytest.mark.slow
@pytest.mark.xfail(strict=True, raises=AssertionError, reason="Its input of -66046 is past fp16, so a code is off by 1")
def test_int16_codes_of_inputs_past_fp16(pytestconfig: pytest.Config, tmp_path: Path) -> None:
    cases = load_cases(pytestconfig.cache.mkdir("onnx-conformance"))
    assert conforms(next(case for case in cases if case.name == "test_quantizelinear_int16"), tmp_path, npu.SM8750)
