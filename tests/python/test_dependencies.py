"""How a build gets its libraries: from the system, or from pinned releases for a target that has none installed."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from tokenizers import Regex, normalizers, pre_tokenizers

from harness import ROOT, driver, run
from text_support import LLAMA3_WORDS, awkward_texts, save, train_byte_level

COMPILER, EMULATOR = Path("aarch64-linux-gnu-gcc"), Path("qemu-aarch64")
TOOLCHAIN = f"-DCMAKE_TOOLCHAIN_FILE={ROOT}/cmake/aarch64-linux-gnu.cmake"
APP = """
cmake_minimum_required(VERSION 3.18)
project(app C)
find_package(dunnock REQUIRED)
add_executable(chat chat.c)
target_link_libraries(chat dunnock::static)
"""


def configure(build, *options, check=True):
    fixed = ["-DDNK_FETCH_DEPENDENCIES=ON", "-DDNK_BUILD_TOOLS=OFF", "-DDNK_BUILD_JAVA=OFF"]
    return run(Path("cmake"), "-S", ROOT, "-B", build, *fixed, *options, check=check)


def test_an_archive_with_another_hash_is_refused(tmp_path):
    (tmp_path / "v2.14.tar.gz").write_bytes(b"not Jansson")
    done = configure(tmp_path / "build", f"-DDNK_ARCHIVES={tmp_path}", check=False)
    assert done.returncode == 1
    assert re.search(
        r"No file in .* is https://\S+/jansson/\S+ with the SHA-256 [0-9a-f]{64}", " ".join(done.stderr.split())
    )


def fake_packages(folder, *names):
    for name in names:
        (folder / f"{name}.pc").write_text(f"Name: {name}\nDescription: Stands in\nVersion: 9\n")


def test_a_missing_package_is_named_with_its_cure(tmp_path):
    fake_packages(tmp_path, "jansson", "libpcre2-8", "libutf8proc", "libcrypto")
    env = {"PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": ""}
    done = run(Path("cmake"), "-S", ROOT, "-B", tmp_path / "build", "--log-level=WARNING", env=env, check=False)
    assert "does not find: libcurl `scripts/install_packages.sh build` installs" in " ".join(done.stderr.split())


@pytest.mark.slow
def test_a_cross_build_of_the_program_configures(arm_tools, tmp_path):
    fake_packages(tmp_path, "jansson", "libpcre2-8", "libutf8proc", "libcurl", "libcrypto", "libedit", "libmicrohttpd")
    build = tmp_path / "build"
    run(Path("cmake"), "-S", ROOT, "-B", build, "-G", "Unix Makefiles", TOOLCHAIN, env={"PKG_CONFIG_PATH": tmp_path})
    assert re.search(rf"{EMULATOR} \S+ help --man", (build / "CMakeFiles/manual.dir/build.make").read_text())


@pytest.fixture(scope="module")
def arm_tools():
    if not all(map(shutil.which, (COMPILER, EMULATOR))):
        pytest.skip("run scripts/install_packages.sh arm")


@pytest.fixture(scope="module")
def cross_build(arm_tools, tmp_path_factory):
    archives = os.environ.get("DUNNOCK_ARCHIVES")
    if not archives:
        pytest.skip("set DUNNOCK_ARCHIVES to a folder with the archives that cmake/dependencies.cmake names")
    build = tmp_path_factory.mktemp("cross")
    options = ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON", "-DDNK_WERROR=ON"]
    configure(build, TOOLCHAIN, f"-DDNK_ARCHIVES={archives}", *options)
    run(Path("cmake"), "--build", build, "--parallel", os.cpu_count())
    return build


def link(build, source, *folders):
    """With the static library and the C library, and nothing else."""
    program = build / Path(source).stem
    includes = [f"-I{folder}" for folder in (ROOT / "include", *folders)]
    run(COMPILER, "-static", *includes, ROOT / source, build / "libdunnock.a", "-lm", "-o", program)
    return program


@pytest.mark.slow
def test_a_chat_runs_on_arm(cross_build, tmp_path):
    model = run(driver("write_model"), "你好", "😀", "</s>", env={"TMPDIR": tmp_path}).stdout
    assert run(EMULATOR, link(cross_build, "examples/chat.c"), model, "Hi").stdout == "你好😀\n"


@pytest.mark.slow
def test_patterns_and_normalization_agree_with_tokenizers(cross_build, tmp_path):
    reference = train_byte_level(pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated"), normalizer=normalizers.NFC())
    texts = awkward_texts(200)
    jansson = [cross_build / "dependencies", cross_build / "_deps/jansson-src/src"]
    program = link(cross_build, "tests/drivers/tokenize.c", ROOT / "src", *jansson)
    requests = json.dumps([{"encode": text, "flags": 0} for text in texts])
    answers = json.loads(run(EMULATOR, program, save(reference, tmp_path), stdin=requests).stdout)
    assert [answer["ids"] for answer in answers] == [reference.encode(text).ids for text in texts]


@pytest.mark.slow
def test_the_shared_library_hides_them_and_needs_none(cross_build):
    library = cross_build / "libdunnock.so"
    needed = re.findall(r"Shared library: \[(\w+)", run(Path("readelf"), "--dynamic", library).stdout)
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "ld"}
    exported = run(Path("nm"), "--dynamic", "--defined-only", "--just-symbols", library).stdout.split()
    assert "dnk_model_open" in exported
    assert [name for name in exported if not name.startswith("dnk_")] == []


@pytest.mark.slow
def test_source_folders_replace_the_archives(cross_build, tmp_path):
    folders = {path.name.removesuffix("-src").upper(): path for path in cross_build.glob("_deps/*-src")}
    options = [f"-DFETCHCONTENT_SOURCE_DIR_{name}={path}" for name, path in folders.items()]
    configure(tmp_path / "build", f"-DDNK_ARCHIVES={tmp_path}", *options)
    commands = (tmp_path / "build/compile_commands.json").read_text()
    assert len(folders) == 5
    assert all(str(path) in commands for path in folders.values())


@pytest.mark.slow
def test_the_installed_static_library_needs_no_package(cross_build, tmp_path):
    run(Path("cmake"), "--install", cross_build, "--prefix", tmp_path / "prefix")
    shutil.copy(ROOT / "examples/chat.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(APP)
    options = [TOOLCHAIN, f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix", "-DCMAKE_EXE_LINKER_FLAGS=-static"]
    run(Path("cmake"), "-S", tmp_path, "-B", tmp_path / "build", *options)
    run(Path("cmake"), "--build", tmp_path / "build")
    model = run(driver("write_model"), "Hello", "</s>", env={"TMPDIR": tmp_path}).stdout
    assert run(EMULATOR, tmp_path / "build/chat", model, "Hi").stdout == "Hello\n"
