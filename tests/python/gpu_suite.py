"""Runs the C conformance programs on an OpenCL runtime, with kernels as they are, edited, or under Oclgrind."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import opencl
from harness import Argument, driver, run

VARIANTS = {"intel": ("simd", "dot", "half", "image-dot", "image", "basic"), "pocl": ("simd", "basic")}
EVERY_VARIANT = [(runtime, variant) for runtime, variants in VARIANTS.items() for variant in variants]
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")

# Compiling takes most of the time, so compiled programs outlast the run. They are keyed by their source.
KEPT = Path(os.environ["DUNNOCK_EXPORTS"]).with_name("dunnock-dev") / "opencl"

# For runs that leak by design: a cmocka test that fails skips its clean-up, and under_oclgrind.c frees no buffer.
MAY_LEAK = {"ASAN_OPTIONS": f"{os.environ['ASAN_OPTIONS']}:detect_leaks=0"}


def shim(name: str) -> dict[str, Path]:
    return {"DUNNOCK_OPENCL_LIBRARY": opencl.require(driver(f"opencl/lib{name}.so"), "a build with OpenCL's loader")}


def edited(find: str = "", replace: str = "", options: str = "") -> dict[str, Argument]:
    """Intel's runtime, which is given other kernels than the library's. Use it with a cache folder of its own."""
    edit = {"KERNEL_FIND": find, "KERNEL_REPLACE": replace, "KERNEL_OPTIONS": options}
    return {**opencl.environment("intel"), **shim("kernel_editor"), **edit}


def oclgrind(folder: Path, options: str, uninitialized: bool) -> dict[str, Argument]:
    opencl.require(OCLGRIND, "Oclgrind")
    (folder / "oclgrind.icd").write_text(f"{OCLGRIND}\n")
    checks = {"DATA_RACES": 1, "CHECK_API": 1, "UNINITIALIZED": int(uninitialized), "MAX_ERRORS": 20, "NUM_THREADS": 1}
    settings = {f"OCLGRIND_{name}": value for name, value in (checks | {"BUILD_OPTIONS": options}).items()}
    return {"OCL_ICD_VENDORS": folder, **shim("under_oclgrind"), **settings, **MAY_LEAK}


def conform(
    program: str, variant: str, env: Mapping[str, Argument], pattern: str = "*", cache: Path = KEPT
) -> tuple[dict[str, bool], str]:
    """Whether each test that matches the pattern passed, and all that the program printed."""
    done = run(driver(program), "gpu", variant, cache, pattern, env=env, check=False)
    passed = re.findall(r"^\[ +OK \] (\w+)", done.stdout, re.MULTILINE)
    verdicts = {name: name in passed for name in re.findall(r"^\[ RUN +\] (\w+)", done.stdout, re.MULTILINE)}
    assert verdicts, done.stderr
    assert (done.returncode == 0) == all(verdicts.values()), done.stderr
    return verdicts, done.stdout + done.stderr


def assert_conforms(
    program: str, variant: str, env: Mapping[str, Argument], pattern: str = "*", cache: Path = KEPT
) -> str:
    verdicts, output = conform(program, variant, env, pattern, cache)
    assert all(verdicts.values()), output
    return output
