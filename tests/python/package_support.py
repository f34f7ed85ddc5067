"""The Python package as it lies in the build folder, and what its tests share."""

import importlib
import os
import sys
from pathlib import Path

import pytest

import small_llamas
from harness import BUILD, run, sanitizers

if sanitizers() and "libtsan" not in os.environ.get("LD_PRELOAD", ""):  # See test_package_races.py.
    pytest.skip("a sanitized library does not load into an ordinary Python", allow_module_level=True)

PACKAGE_PATH = BUILD / "python"
sys.path.insert(0, str(PACKAGE_PATH))
dunnock = importlib.import_module("dunnock")

EXACT = {"device": "cpu", "weights": "f32", "kv": "f32", "threads": 1}
EXACT_FLAGS = [word for name, value in EXACT.items() for word in (f"--{name}", value)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return small_llamas.babbling_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def model(folder):
    with dunnock.Model(folder, **EXACT) as model:
        yield model


def speaker_of(folder, *pieces):
    """A model that says `pieces`, and ends its turn."""
    return small_llamas.scripted_model(folder, [*pieces, small_llamas.END], small_llamas.CALLING_TEMPLATE)


def user(content):
    return [{"role": "user", "content": content}]


def python(code, *args, env=None, check=True):
    """Runs code in a new interpreter that can import the package."""
    return run(Path(sys.executable), "-c", code, *args, env={"PYTHONPATH": PACKAGE_PATH, **(env or {})}, check=check)
