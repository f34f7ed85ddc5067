"""The GPU's Embedding and linear ops against the reference kernels: tests/drivers/opencl_matmuls.c on each runtime."""

import itertools
import shutil
from pathlib import Path

import pytest

import opencl
from harness import driver, run

PROGRAM = driver("opencl_matmuls")
pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="this build has no OpenCL")


def tile_pairs(simd: bool) -> list[str]:
    """Each decode and each prefill candidate, at least once."""
    names = [name for name in run(PROGRAM).stdout.split() if ("simd" in name) == simd]
    decode, prefill = ([name for name in names if name.startswith(kind)] for kind in ("decode", "prefill"))
    assert decode and prefill and len(decode) + len(prefill) == len(names)
    return [",".join(filter(None, pair)) for pair in itertools.zip_longest(decode, prefill)]


def check(runtime: str, variant: str, tiles: str, cache: Path, *pattern: str) -> None:
    env = {**opencl.environment(runtime), "DUNNOCK_OPENCL_TILES": tiles}
    done = run(PROGRAM, variant, cache, *pattern, env=env, check=False)
    assert done.returncode == 0 and "[       OK ] r63_" in done.stdout, f"with {tiles}:\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize(("runtime", "variant"), [("intel", "simd"), ("intel", "image-dot"), ("pocl", "basic")])
def test_the_tiles_that_the_facts_choose(runtime: str, variant: str, tmp_path: Path) -> None:
    check(runtime, variant, "untuned", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "variant"),
    [("intel", name) for name in ("simd", "dot", "half", "image-dot", "image", "basic")]
    + [("pocl", "simd"), ("pocl", "basic")],
)
def test_every_candidate(runtime: str, variant: str, tmp_path: Path) -> None:
    for number, tiles in enumerate(tile_pairs(simd=variant == "simd")):
        check(runtime, variant, tiles, tmp_path / str(number))


@pytest.mark.slow
def test_the_decoder_that_converts_integers(tmp_path: Path) -> None:
    check("intel", "half", "untuned,convert", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["simd", "basic"])
def test_oclgrind_finds_nothing_in_any_candidate(variant: str, tmp_path: Path) -> None:
    program = shutil.which("oclgrind")
    if not program:
        pytest.skip("Oclgrind is not installed")
    for number, tiles in enumerate(tile_pairs(simd=variant == "simd")):
        log = tmp_path / f"{number}.log"
        options = ("--data-races", "--check-api", "--log", log)
        done = run(Path(program), *options, PROGRAM, variant, tmp_path / str(number), env={"DUNNOCK_OPENCL_TILES": tiles})
        assert "[       OK ] r63_" in done.stdout
        assert log.read_text() == "", tiles
