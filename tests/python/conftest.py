"""The environment of every test, and of every program that a test starts."""

import os
import tempfile
import time
from collections.abc import Generator
from pathlib import Path

import pytest

from harness import ROOT, SANITIZER_EXIT, announce_runtimes

RACE_LOGS = pytest.StashKey[Path]()


def _temporary_folder(config: pytest.Config, name: str) -> str:
    folder = tempfile.TemporaryDirectory(prefix=f"dunnock-test-{name}-")
    config.add_cleanup(folder.cleanup)
    return folder.name


def _set_sanitizers(config: pytest.Config) -> None:
    config.stash[RACE_LOGS] = logs = Path(_temporary_folder(config, "races"))
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        os.environ[name] = f"{os.environ.get(name, '')}:exitcode={SANITIZER_EXIT}"
    os.environ["LSAN_OPTIONS"] = f'print_suppressions=0:suppressions="{ROOT}/tests/leaks.supp"'
    os.environ["UBSAN_OPTIONS"] += ":print_stacktrace=1"
    os.environ["TSAN_OPTIONS"] += f':log_path="{logs}/log":suppressions="{ROOT}/tests/races.supp"'


def _set_caches(config: pytest.Config) -> None:
    """Packed models go to a temporary folder. Downloads stay where they were, though HF_HOME follows XDG_CACHE_HOME."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(user_cache / "huggingface"))
    os.environ.setdefault("DUNNOCK_EXPORTS", str(user_cache / "dunnock-exports"))
    os.environ.setdefault("DUNNOCK_PEERS", str(user_cache / "dunnock-peers"))
    os.environ.setdefault("DUNNOCK_NGINX_PATH", f"/usr/sbin:{user_cache}/dunnock-dev/nginx/usr/sbin")
    os.environ.setdefault("POCL_CACHE_DIR", str(user_cache / "dunnock-dev" / "pocl"))
    os.environ["XDG_CACHE_HOME"] = _temporary_folder(config, "cache")


def _start_at_noon() -> None:
    """Some chat templates write the date, which must not change between our rendering and the reference's."""
    os.environ["TZ"] = f"NOON{time.gmtime().tm_hour - 12:+d}"
    time.tzset()


def pytest_configure(config: pytest.Config) -> None:
    announce_runtimes()
    _set_sanitizers(config)
    _set_caches(config)
    _start_at_noon()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    """Fails a test during which ThreadSanitizer wrote a report. An exit status would miss a program that is killed."""
    try:
        yield
    finally:
        reports = ""
        for log in item.config.stash[RACE_LOGS].iterdir():
            reports += log.read_text(errors="replace").lstrip("\0")
            log.write_bytes(b"")  # A server that other tests share goes on writing where it was.
        if reports:
            pytest.fail(reports, pytrace=False)
