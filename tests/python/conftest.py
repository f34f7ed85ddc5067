"""The environment of every test, and of every program that a test starts."""

import os
import sysconfig
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, SANITIZER_EXIT

RUNTIME_LIBRARIES = {
    "DUNNOCK_ORT_LIBRARY": "onnxruntime/capi/libonnxruntime.so.*",
    "DUNNOCK_QNN_LIBRARY": "onnxruntime_qnn/libonnxruntime_providers_qnn.so",
}


def pytest_configure(config: pytest.Config) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    packages = Path(sysconfig.get_path("platlib"))
    for name, pattern in RUNTIME_LIBRARIES.items():
        for library in packages.glob(pattern):
            os.environ.setdefault(name, str(library))
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        os.environ[name] = f"{os.environ.get(name, '')}:exitcode={SANITIZER_EXIT}"
    os.environ["LSAN_OPTIONS"] = f'print_suppressions=0:suppressions="{ROOT}/tests/leaks.supp"'
    os.environ["UBSAN_OPTIONS"] += ":print_stacktrace=1"

    # Packed models go to a temporary folder. Downloads stay where they were, though HF_HOME follows XDG_CACHE_HOME.
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(user_cache / "huggingface"))
    os.environ.setdefault("DUNNOCK_EXPORTS", str(user_cache / "dunnock-exports"))
    os.environ.setdefault("DUNNOCK_PEERS", str(user_cache / "dunnock-peers"))
    os.environ.setdefault("DUNNOCK_NGINX_PATH", f"/usr/sbin:{user_cache}/dunnock-dev/nginx/usr/sbin")
    os.environ.setdefault("POCL_CACHE_DIR", str(user_cache / "dunnock-dev" / "pocl"))
    cache = tempfile.TemporaryDirectory(prefix="dunnock-test-cache-")
    config.add_cleanup(cache.cleanup)
    os.environ["XDG_CACHE_HOME"] = cache.name
