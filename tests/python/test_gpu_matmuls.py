"""The GPU's Embedding and linear ops against the reference kernels: tests/drivers/opencl_matmuls.c on each runtime."""

import itertools
from collections.abc import Mapping
from pathlib import Path

import pytest

import opencl
from gpu_suite import EVERY_VARIANT, edited
from harness import Argument, driver, run

pytestmark = pytest.mark.unsanitized

PROGRAM = driver("opencl_matmuls")
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt.so")


def tile_pairs(simd: bool) -> list[str]:
    """Each decode and each prefill candidate, at least once."""
    opencl.require_build()
    names = [name for name in run(PROGRAM).stdout.split() if ("simd" in name) == simd]
    decode, prefill = ([name for name in names if name.startswith(kind)] for kind in ("decode", "prefill"))
    assert decode and prefill and len(decode) + len(prefill) == len(names)
    return [",".join(filter(None, pair)) for pair in itertools.zip_longest(decode, prefill)]


def check(runtime: Mapping[str, Argument], variant: str, tiles: str, cache: Path, *pattern: str) -> None:
    env = {**runtime, "DUNNOCK_OPENCL_TILES": tiles}
    done = run(PROGRAM, variant, cache, *pattern, env=env, check=False)
    assert done.returncode == 0 and "[       OK ]" in done.stdout, f"with {tiles}:\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize(("runtime", "variant"), [("intel", "simd"), ("intel", "image-dot"), ("pocl", "basic")])
def test_the_tiles_that_the_facts_choose(runtime: str, variant: str, tmp_path: Path) -> None:
    check(opencl.environment(runtime), variant, "untuned", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("runtime", "variant"), EVERY_VARIANT)
def test_every_candidate(runtime: str, variant: str, tmp_path: Path) -> None:
    for number, tiles in enumerate(tile_pairs(simd=variant == "simd")):
        check(opencl.environment(runtime), variant, tiles, tmp_path / str(number))


def test_half_products_with_the_optimiser_off(tmp_path: Path) -> None:
    """Intel's optimiser can carry a sum of halves in F32, which would hide an overflow."""
    check(edited(options="-cl-opt-disable"), "half", "untuned", tmp_path)


@pytest.mark.slow
def test_the_decoder_that_converts_integers(tmp_path: Path) -> None:
    check(opencl.environment("intel"), "half", "untuned,convert", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("simd", [False, True])
def test_oclgrind_finds_nothing_in_any_candidate(simd: bool, tmp_path: Path) -> None:
    opencl.require(OCLGRIND, "Oclgrind")
    log = tmp_path / "log"
    env = {"DUNNOCK_OPENCL_LIBRARY": str(OCLGRIND), "OCLGRIND_DATA_RACES": "1", "OCLGRIND_LOG": str(log)}
    for tiles in tile_pairs(simd):
        for pattern in ("r63_*", "more_depths_*", "each_activation_*", "split_parts_*"):
            check(env, "basic", tiles, tmp_path, pattern)
            assert log.read_text() == "", tiles
