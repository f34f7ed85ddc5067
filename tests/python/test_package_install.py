"""The package's `dunnock` command, its `npu` extra, its types, and the two ways to install it."""

import json
import os
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

import pytest

from harness import NO_ORT, ROOT, cmake_cache, run
from package_support import dunnock, python, speaker_of

COMMAND = "import runpy; runpy.run_module('dunnock', run_name='__main__')"
NPU = """if True:
    import dunnock, sys
    print(*(device.description for device in dunnock.devices() if device.kind == "npu"))
    assert not {"numpy", "onnxruntime"} & sys.modules.keys()
"""
CHAT = "import dunnock, sys; print(*dunnock.Model(sys.argv[1]).chat('Hi', stream=True), sep='')"
TYPED = """
from typing import assert_type
import dunnock

with dunnock.Model("org/name", weights="q4") as model:
    assert_type(model.chat("Hi", temperature=0), dunnock.Reply)
    text: str = "".join(model.sequence().chat([{"role": "user", "content": "Hi"}], stream=True, draft=model))
    model.complete("Hi", temprature=0)  # type: ignore[call-overload]
"""


@pytest.fixture
def unconfigured(monkeypatch):
    for name in ("DUNNOCK_ORT_LIBRARY", "DUNNOCK_QNN_LIBRARY", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)


def test_the_command_passes_on_words_and_status(tmp_path):
    assert python(COMMAND, "run", speaker_of(tmp_path, "你好"), "Hi there").stdout == "你好\n"
    assert python(COMMAND, "run", "--no-such-flag", check=False).returncode == 2


@pytest.mark.parametrize("words", [[NPU], [COMMAND, "devices"]], ids=["package", "command"])
def test_the_npu_extra_is_found_unless_the_user_chooses(unconfigured, words):
    if not find_spec("onnxruntime_qnn"):
        pytest.skip("QNN is not installed")
    found = python(*words).stdout
    if NO_ORT in found and "DUNNOCK_REQUIRE_ORT" not in os.environ:
        pytest.skip(NO_ORT)
    assert "simulated (QNN in ONNX Runtime" in found
    for name in ("DUNNOCK_ORT_LIBRARY", "DUNNOCK_QNN_LIBRARY"):
        assert f"check {name}" in python(*words, env={name: "/absent/mine.so"}).stdout


def test_a_missing_library_is_an_import_error(tmp_path):
    shutil.copytree(ROOT / "bindings/python/dunnock", tmp_path / "dunnock")
    last_line = python("import dunnock", env={"PYTHONPATH": tmp_path}, check=False).stderr.splitlines()[-1]
    assert last_line.startswith("ImportError") and "libdunnock_python.so" in last_line


@pytest.fixture
def checkout(tmp_path, monkeypatch, unconfigured):
    """A repository of the working tree. Seen from CCACHE_BASEDIR, its build has the paths and flags of `make`'s."""
    folder = tmp_path / "checkout"
    shutil.copytree(ROOT, folder, ignore=lambda at, names: [n for n in names if not is_source(Path(at, n))])
    git = [Path("git"), "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run(*git, *words)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setenv("CCACHE_BASEDIR", str(tmp_path))
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build")
    kept = ("DNK_WERROR", "DNK_ORT_INCLUDE_DIR", "CMAKE_C_COMPILER", "CMAKE_C_COMPILER_LAUNCHER")
    settings = [f"{name}={value}" for name, value in cmake_cache().items() if name in kept and value]
    monkeypatch.setenv("SKBUILD_CMAKE_DEFINE", ";".join(settings))
    monkeypatch.chdir(tmp_path)
    return folder


def is_source(path):
    return not path.name.startswith(".") and not any(
        (path / mark).exists() for mark in ("CMakeCache.txt", "pyvenv.cfg")
    )


@pytest.mark.slow
def test_a_failed_install_says_what_to_install(checkout, tmp_path):
    pip = [Path(sys.executable), "-m", "pip", "wheel", "--no-deps", "--no-color", checkout]
    done = run(*pip, env={"PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": ""}, check=False)
    group = re.search(r"^    build\)(.*?);;", (ROOT / "scripts/install_packages.sh").read_text(), re.M | re.S)[1]
    packages = " ".join(re.findall(r'"\$packages (.*)"', group))
    assert "libjansson-dev" in packages and f"apt-get install {packages}\n" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_a_chat(checkout, tmp_path, way):
    run(Path(sys.executable), "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    source = f"git+file://{checkout}"
    if way == "wheel":
        run(programs / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", checkout)
        (source,) = (tmp_path / "dist").glob(f"dunnock-{dunnock.__version__}-py3-none-linux_*.whl")
        assert {name.split("/")[0] for name in ZipFile(source).namelist()} == {
            "dunnock",
            f"dunnock-{dunnock.__version__}.dist-info",
        }
    run(programs / "pip", "install", source)
    shutil.rmtree(checkout)

    model = speaker_of(tmp_path / "model", "Hello, ", "世界")
    assert run(programs / "python", "-c", CHAT, model).stdout == "Hello, 世界\n"
    assert json.loads(run(programs / "dunnock", "run", model, "Hi", "--json").stdout)["text"] == "Hello, 世界"
    (tmp_path / "typed.py").write_text(TYPED)
    run(Path(sys.executable), "-m", "mypy", "--strict", "--python-executable", programs / "python", "typed.py")
