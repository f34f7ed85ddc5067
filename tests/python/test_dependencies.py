"""DNK_FETCH_DEPENDENCIES builds the library from pinned releases, for a target that has none of them installed."""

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


@pytest.fixture(scope="module")
def cross_build(tmp_path_factory):
    archives = os.environ.get("DUNNOCK_ARCHIVES")
    if not archives:
        pytest.skip("set DUNNOCK_ARCHIVES to a folder with the archives that cmake/dependencies.cmake names")
    if not all(map(shutil.which, (COMPILER, EMULATOR))):
        pytest.skip("run scripts/install_packages.sh arm")
    build = tmp_path_factory.mktemp("cross")
    toolchain = ROOT / "cmake/aarch64-linux-gnu.cmake"
    options = ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON", "-DDNK_WERROR=ON"]
    configure(build, f"-DCMAKE_TOOLCHAIN_FILE={toolchain}", f"-DDNK_ARCHIVES={archives}", *options)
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
