"""Environments that make a program use one OpenCL runtime, for the `env` of harness.run."""

import functools
import os
import platform
import sys
from pathlib import Path

import pytest

from harness import driver, sanitizers

RUNTIMES = ("intel", "pocl")  # Intel's has half, subgroups, images and integer dots. PoCL has only the basic variant.


def require(path: Path, what: str) -> Path:
    """Skips the test if the file is missing or, under DUNNOCK_REQUIRE_OPENCL, fails it."""
    if not path.exists():
        stop = pytest.fail if "DUNNOCK_REQUIRE_OPENCL" in os.environ else pytest.skip
        stop(f"this test needs {what}, and there is no {path}")
    return path


def require_build() -> None:
    require(driver("opencl_matmuls"), "a build with OpenCL's headers")


@functools.cache
def environment(runtime: str) -> dict[str, str]:
    require_build()
    if runtime == "intel" and platform.machine() != "x86_64":
        pytest.skip("Intel's OpenCL runtime exists only for x86-64")
    installed = Path(sys.prefix, "lib/libintelocl.so") if runtime == "intel" else Path("/etc/OpenCL/vendors/pocl.icd")
    require(installed, f"the {runtime} OpenCL runtime")
    # The .icd file that Intel's package brings names a wrong path.
    vendors = Path(os.environ["XDG_CACHE_HOME"], f"opencl-{runtime}")
    vendors.mkdir(exist_ok=True)
    (vendors / "only.icd").write_text(f"{installed}\n" if runtime == "intel" else installed.read_text())
    if runtime == "intel" and "thread" in sanitizers():
        # Code that it generates calls memcpy, and has no name for races.supp to give.
        return {"OCL_ICD_VENDORS": str(vendors), "TSAN_OPTIONS": f"{os.environ['TSAN_OPTIONS']}:intercept_intrin=0"}
    return {"OCL_ICD_VENDORS": str(vendors)}
