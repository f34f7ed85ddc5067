"""An app builds against the installed files, through pkg-config and through CMake, after they have been moved."""

import shlex
from pathlib import Path

import pytest

from harness import BUILD, run

pytestmark = pytest.mark.skipif(
    "\nDNK_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text(),
    reason="a sanitized library does not link into an ordinary app",
)

# Opening a model pulls the whole static library, and so each of its dependencies, into the link.
APP = """
#include <dunnock/dunnock.h>
#include <stdio.h>

int main(void) {
    dnk_model *model;
    puts(dnk_version());
    return dnk_model_open("no such model", NULL, &model, NULL) == DNK_OK;
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(app C)
find_package(dunnock 0.1 REQUIRED)
foreach(library dunnock static)
    add_executable(app_${library} app.c)
    target_link_libraries(app_${library} dunnock::${library})
endforeach()
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(Path("cmake"), "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved prefix")


def pkg_config(prefix, *args):
    env = {"PKG_CONFIG_PATH": next(prefix.rglob("dunnock.pc")).parent}
    return shlex.split(run(Path("pkg-config"), *args, "dunnock", env=env).stdout)


def test_program_runs(prefix):
    assert "cpu" in run(prefix / "bin/dunnock", "devices").stdout


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(prefix, tmp_path, static):
    (tmp_path / "app.c").write_text(APP)
    flags = pkg_config(prefix, "--cflags", "--libs", *["--static"] * static)
    flags = ["-l:libdunnock.a" if static and flag == "-ldunnock" else flag for flag in flags]
    run(Path("cc"), tmp_path / "app.c", "-o", tmp_path / "app", *flags)
    env = {} if static else {"LD_LIBRARY_PATH": next(prefix.rglob("libdunnock.so")).parent}
    assert run(tmp_path / "app", env=env).stdout.split() == pkg_config(prefix, "--modversion")


def test_cmake_package(prefix, tmp_path):
    (tmp_path / "app.c").write_text(APP)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run(Path("cmake"), "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(Path("cmake"), "--build", tmp_path / "build")
    for app in ("app_dunnock", "app_static"):
        assert run(tmp_path / "build" / app).stdout.split() == pkg_config(prefix, "--modversion")
