"""What `make install` gives. The example builds against it, through pkg-config and CMake, after it has been moved."""

import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, cmake_cache, dunnock, run, sanitizers
from small_llamas import END, scripted_model

pytestmark = pytest.mark.skipif(
    bool(sanitizers()) or "--coverage" in cmake_cache()["CMAKE_C_FLAGS"],
    reason="an instrumented library does not link into an ordinary app",
)

PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(app C)
find_package(dunnock 0.1 REQUIRED)
foreach(library dunnock static)
    add_executable(chat_${library} chat.c)
    target_link_libraries(chat_${library} dunnock::${library})
endforeach()
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    places = [f"BUILD={BUILD}", f"DESTDIR={folder}/staging area", f"PREFIX={folder}/a prefix"]
    run(Path("make"), "-C", ROOT, "--assume-old=all", "install", *places)
    assert not (folder / "a prefix").exists()
    return Path(f"{folder}/staging area{folder}/a prefix").rename(folder / "moved prefix")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libdunnock.a")).parent


@pytest.fixture(scope="module")
def version():
    return dunnock("--version").stdout.split()[1]


def dynamic_entries(path, kind):
    return re.findall(rf"\({kind}\).*\[(.*)\]", run(Path("readelf"), "--dynamic", path, env={"LC_ALL": "C"}).stdout)


def defined_symbols(path, which):
    return set(run(Path("nm"), which, "--defined-only", "--format=just-symbols", path).stdout.split())


def check_chat(program, *, static, env=None):
    model = scripted_model(program.with_suffix(".model"), ["Hello, ", "世界", END])
    assert run(program, model, "Hi", env=env).stdout == "Hello, 世界\n"
    assert any("dunnock" in name for name in dynamic_entries(program, "NEEDED")) != static


def test_program_runs(prefix):
    assert "cpu" in run(prefix / "bin/dunnock", "devices").stdout


def test_a_prefix_may_begin_with_a_tilde(tmp_path):
    run(
        Path("make"),
        "-C",
        ROOT,
        "--assume-old=all",
        "install",
        f"BUILD={BUILD}",
        "PREFIX=~/a b",
        env={"HOME": tmp_path},
    )
    assert (tmp_path / "a b/bin/dunnock").exists()


def test_manual_and_completions_are_where_their_readers_look(prefix):
    assert (prefix / "share/man/man1/dunnock.1").read_text() == dunnock("help", "--man").stdout
    assert (prefix / "share/zsh/site-functions/_dunnock").read_text().startswith("#compdef dunnock\n")
    script = prefix / "share/bash-completion/completions/dunnock"
    assert run(Path("bash"), "-c", 'source "$0" && complete -p', script).stdout == "complete -F _dunnock dunnock\n"


def test_the_licence_and_the_notices_are_installed(prefix):
    for name in ("LICENSE", "NOTICE"):
        assert (prefix / "share/doc/dunnock" / name).read_text() == (ROOT / name).read_text()


def test_shared_library_is_versioned(libraries, version):
    soname = f"libdunnock.so.{version.split('.')[0]}"
    assert dynamic_entries(libraries / "libdunnock.so", "SONAME") == [soname]
    for link in ("libdunnock.so", soname):
        assert (libraries / link).resolve() == libraries / f"libdunnock.so.{version}"
    env = {"PKG_CONFIG_PATH": libraries / "pkgconfig"}
    assert run(Path("pkg-config"), "--modversion", "dunnock", env=env).stdout.strip() == version


def test_only_the_api_is_exported(prefix, libraries):
    headers = "".join(path.read_text() for path in (prefix / "include").rglob("*.h"))
    declared = set(re.findall(r"^DNK_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    assert "dnk_model_open" in declared
    assert defined_symbols(libraries / "libdunnock.so", "--dynamic") == declared
    # An archive cannot hide the names that its files share, but they must not collide with an app's.
    assert {name[:4] for name in defined_symbols(libraries / "libdunnock.a", "--extern-only")} == {"dnk_"}


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(libraries, tmp_path, static):
    """Runs the manual's own lines. With eval, the shell reads the backslash that pkg-config puts before a space."""
    lines = re.findall(r"^cc chat\.c .*", (ROOT / "docs/installing.md").read_text(), re.MULTILINE)
    (line,) = (line for line in lines if ("--static" in line) == static)
    shutil.copy(ROOT / "examples/chat.c", tmp_path)
    run(Path("sh"), "-c", f'cd "$0" && eval "{line}"', tmp_path, env={"PKG_CONFIG_PATH": libraries / "pkgconfig"})
    check_chat(tmp_path / "chat", static=static, env={} if static else {"LD_LIBRARY_PATH": libraries})


def test_cmake_package(prefix, tmp_path):
    shutil.copy(ROOT / "examples/chat.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run(Path("cmake"), "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(Path("cmake"), "--build", tmp_path / "build")
    check_chat(tmp_path / "build/chat_dunnock", static=False)
    check_chat(tmp_path / "build/chat_static", static=True)


def test_a_cross_build_takes_its_man_page_from_a_host_program(tmp_path):
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", f"-DDNK_HOST_PROGRAM={BUILD / 'dunnock'}"]
    run(Path("cmake"), "-S", ROOT, "-B", tmp_path, *cross)
    run(Path("cmake"), "--build", tmp_path, "--target", "manual")
    assert (tmp_path / "dunnock.1").read_text() == dunnock("help", "--man").stdout
    assert not (tmp_path / "dunnock").exists()
