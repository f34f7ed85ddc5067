"""The Java binding on the desktop JVM, under -Xcheck:jni. Most checks are in tests/java, and share one JVM."""

import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

import small_llamas
from harness import BUILD, ROOT, cmake_cache, driver, dunnock, run, sanitizers

BUILT = BUILD / "bindings/java"
SOURCES = ROOT / "bindings/java/src/main"
CACHE = cmake_cache()
CHECKS = [
    f"{path.stem}.{name}"
    for path in sorted((ROOT / "tests/java").glob("*.java"))
    for name in re.findall(r"^    static void (\w+)\(\)", path.read_text(), re.MULTILINE)
]

CALLING_TEMPLATE = small_llamas.CALLING_TEMPLATE.replace(small_llamas.END, "</s>")  # As write_model ends a turn.

pytestmark = pytest.mark.skipif(
    not (BUILT / "dunnock.jar").exists() and "DUNNOCK_REQUIRE_JAVA" not in os.environ,
    reason="this build was made without a JDK",
)


def sanitizer_runtimes():
    """Those that the library was linked with. Clang links none into a library, and ThreadSanitizer cannot run a JVM."""
    found = re.findall(r"=> (\S+/lib(?:a|ub)san\S+)", run(Path("ldd"), BUILT / "libdunnock_jni.so").stdout)
    if not found or "thread" in sanitizers():
        pytest.skip("only GCC's AddressSanitizer and UBSan load into a JVM")
    return ":".join(found)


def start_java(*args, **streams):
    # PoCL would replace the JVM's signal handlers, as docs/android.md tells.
    env = {**os.environ, "LC_ALL": "C.UTF-8", "DUNNOCK_OPENCL_LIBRARY": "absent"}
    if sanitizers():
        env["LD_PRELOAD"] = sanitizer_runtimes()
        # The JVM has its own use for SIGSEGV, and frees little before it exits.
        env["ASAN_OPTIONS"] += ":handle_segv=0:detect_leaks=0"
    flags = ["-Xcheck:jni", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", f"-Djava.library.path={BUILT}"]
    command = [CACHE["Java_JAVA_EXECUTABLE"], *flags, "-cp", f"{BUILT}/dunnock.jar:{BUILT}/checks.jar", *args]
    return subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", **streams
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")

    def write(name, *pieces, template=None):
        Path(run(driver("write_model"), *pieces, env={"TMPDIR": folder}).stdout).rename(folder / name)
        config = folder / name / "config.json"
        config.write_text(json.dumps({**json.loads(config.read_text()), "max_position_embeddings": 1 << 18}))
        if template:
            (folder / name / "chat_template.jinja").write_text(template)

    def call(name):
        return f'<tool_call>\n{{"name": "{name}", "arguments": {{"city": "北京😀"}}}}\n</tool_call>'

    write("emoji", *(os.fsdecode(bytes([byte])) for byte in "é€😀".encode()), "你好", "</s>")
    write("chanter", "你好" * 50, "😀" * 50)
    write(
        "caller",
        "<think>\n",
        "想🤔",
        "\n</think>\n\n",
        call("weather"),
        call("time"),
        "</s>",
        template=CALLING_TEMPLATE,
    )
    write("endless")
    write("endless_caller", template=CALLING_TEMPLATE)
    write("recursive", template="{% macro deeper() %}{{ deeper() }}{% endmacro %}{{ deeper() }}")
    dunnock("convert", folder / "emoji", "-o", folder / "emoji.dnk", "--threads", 1)
    (folder / "package").write_bytes(bytes(128) + (folder / "emoji.dnk").read_bytes() + b"the next asset")
    return folder


@pytest.fixture(scope="module")
def checked(files):
    with (files / "package").open("rb") as package:
        java = start_java(f"-Dfiles={files}", "Checks", *CHECKS, stdin=package, cwd=files)
        out, err = java.communicate(timeout=1800)
    assert java.returncode == 0, out + err
    return out.splitlines(), err


@pytest.mark.parametrize("name", CHECKS)
def test_check(checked, name):
    lines, err = checked
    assert f"{name} ok" in lines, err


def test_the_jvm_finds_no_misuse_of_jni(checked):
    lines, _ = checked
    assert lines
    assert [line for line in lines if not line.endswith(" ok")] == []


def test_example_streams_chinese_and_emoji(files):
    java = start_java("StreamChat", files / "emoji", stdin=subprocess.PIPE)
    out, err = java.communicate("你好😀\nAgain\n", timeout=1800)
    assert (java.returncode, out) == (0, "é€😀你好\n" * 2), err
    assert err.startswith("cpu: ")


def test_example_cancels(files):
    """The reply would fill the pipe long before its context, so it cannot end until it is read."""
    with start_java("StreamChat", files / "chanter", stdin=subprocess.PIPE) as java:
        java.stdin.write("Sing\n")
        java.stdin.flush()
        start = java.stdout.read(150)
        java.stdin.write("\n")
        java.stdin.close()
        out = start + java.stdout.read()
    assert java.returncode == 0
    assert re.fullmatch(r"((你好){50}😀{50})+((你好){50})? \[cancelled\]\n", out)


@pytest.mark.parametrize(
    ("java", "c", "theirs", "ours"), [("Status", "status", ["OK"], []), ("Finish", "finish", [], ["CANCELLED"])]
)
def test_enums_follow_the_header(java, c, theirs, ours):
    body = re.search(rf"enum dnk_{c} {{(.*?)}}", (ROOT / "include/dunnock/dunnock.h").read_text(), re.DOTALL)[1]
    header = re.findall(r"DNK_(?:FINISH_)?(\w+) = (\d+)", body)
    names = re.findall(r"^    ([A-Z_]+),?$", (SOURCES / f"java/dunnock/{java}.java").read_text(), re.MULTILINE)
    assert [(name, str(value)) for value, name in enumerate(theirs + names)][: len(header)] == header
    assert (theirs + names)[len(header) :] == ours


def test_the_jar_is_java_8_and_has_keep_rules():
    with zipfile.ZipFile(BUILT / "dunnock.jar") as jar:
        assert {jar.read(name)[6:8] for name in jar.namelist() if name.endswith(".class")} == {b"\0\x34"}
        assert b"-keep class dunnock." in jar.read("META-INF/proguard/dunnock.pro")


def test_the_library_exports_only_its_entry_point():
    symbols = run(Path("nm"), "--dynamic", "--defined-only", "--just-symbols", BUILT / "libdunnock_jni.so").stdout
    assert symbols.split() == ["JNI_OnLoad"]
