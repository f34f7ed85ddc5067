"""The Python package's tests under ThreadSanitizer, whose runtime must be in the interpreter from its start."""

import os
import re
import sys
from pathlib import Path

import pytest

from harness import BUILD, run, sanitizers

FILES = [Path(__file__).with_name(f"test_package{part}.py") for part in ("", "_replies", "_interrupts")]


@pytest.mark.skipif("thread" not in sanitizers(), reason="this build has no ThreadSanitizer")
def test_the_package_has_no_race(tmp_path):
    runtime = re.search(r"=> (\S+/libtsan\S+)", run(Path("ldd"), BUILD / "python/dunnock/libdunnock_python.so").stdout)
    if not runtime:
        pytest.skip("only GCC links the sanitizer's runtime into a library")
    env = {"LD_PRELOAD": runtime[1], "TSAN_OPTIONS": f"{os.environ['TSAN_OPTIONS']}:die_after_fork=0"}
    words = ("-m", "pytest", "-q", "-m", "not real_model", "--basetemp", tmp_path, *FILES)
    done = run(Path(sys.executable), *words, env=env, check=False)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout
