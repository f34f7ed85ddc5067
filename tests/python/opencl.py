"""Environments that make a program use one OpenCL runtime, for the `env` of harness.run."""

import functools
import os
import sys
from pathlib import Path

import pytest

RUNTIMES = ("intel", "pocl")  # Intel's has half, subgroups, images and integer dots. PoCL has only the basic variant.


@functools.cache
def environment(runtime: str) -> dict[str, str]:
    """Skips the test where the runtime is not installed."""
    installed = Path(sys.prefix, "lib/libintelocl.so") if runtime == "intel" else Path("/etc/OpenCL/vendors/pocl.icd")
    if not installed.exists():
        pytest.skip(f"the {runtime} OpenCL runtime is not installed: there is no {installed}")
    # The .icd file that Intel's package brings names a wrong path.
    vendors = Path(os.environ["XDG_CACHE_HOME"], f"opencl-{runtime}")
    vendors.mkdir(exist_ok=True)
    (vendors / "only.icd").write_text(f"{installed}\n" if runtime == "intel" else installed.read_text())
    return {"OCL_ICD_VENDORS": str(vendors)}
