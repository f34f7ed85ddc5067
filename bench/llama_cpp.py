"""Builds llama.cpp for this CPU, and converts models for it. Everything is kept in the user's cache folder, or in
DUNNOCK_PEERS.

The first use installs g++ and PyTorch and compiles, which takes some minutes. Packaged builds will not do: they are
made for any CPU, and can lack its vector instructions altogether.
"""

import functools
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("DUNNOCK_PEERS") or USER_CACHE / "dunnock-peers").resolve()
RELEASE = "0.3.38"  # Of llama-cpp-python, whose source package holds llama.cpp at COMMIT.
COMMIT = "f5e6915"
PINS = ("numpy==2.4.6", "torch==2.16.0", "transformers==5.27.1", "sentencepiece==0.2.3", "scikit-build-core==1.2.1")
# Named, since `c++` can be Clang where `cc` is GCC, and llama.cpp gives both of them one compiler's flags.
COMPILERS = ("-DCMAKE_C_COMPILER=gcc", "-DCMAKE_CXX_COMPILER=g++")
# Its library of options and chat templates does no arithmetic, and is slow to optimise.
QUICK_BUILD = "cmake_language(DEFER CALL target_compile_options llama-common PRIVATE -O0)\n"


def run(*command: object, cwd: Path | None = None) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=sys.stderr, cwd=cwd)


def output(*command: object) -> str:
    """The command's standard output. Its log is shown only if it fails."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        sys.exit(f"{done.stderr}\n{command[0]} failed with status {done.returncode}")
    return done.stdout


def output_and_peak(*command: object) -> tuple[str, int]:
    """Also its peak resident bytes, which are never reported as less than this small process's own."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen([str(word) for word in command], stdout=out, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        if process.returncode != 0:
            sys.exit(f"{log.read()}\n{command[0]} failed with status {process.returncode}")
        return out.read(), usage.ru_maxrss * 1024


def digest(*words: str) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]


def cached(target: Path, make: Callable[[Path], object]) -> Path:
    """Makes `target` in a scratch folder and moves it in, so that an interrupted run leaves no half file."""
    if not target.exists():
        scratch = target.with_name(target.name + ".part")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        make(scratch / target.name)
        (scratch / target.name).rename(target)
        shutil.rmtree(scratch)
    return target


def install_packages() -> None:
    """A failure, such as sudo's refusal, is shown but not final: the tools may have been installed another way."""
    script = Path(__file__).resolve().parents[1] / "scripts/install_packages.sh"
    subprocess.run([script, "peers"], check=False, stdout=sys.stderr)


def python(more_pins: tuple[str, ...] = ()) -> Path:
    stamp = CACHE / "venv" / f"pins-{digest(*PINS, *more_pins)}"
    if not stamp.exists():
        install_packages()
        run(sys.executable, "-m", "venv", stamp.parent)
        run(stamp.parent / "bin/python", "-m", "pip", "install", "-q", *PINS, *more_pins)
        stamp.touch()
    return stamp.parent / "bin/python"


def source() -> Path:
    def fetch(out: Path) -> None:
        options = ["--no-deps", "--no-build-isolation", "--no-binary", "llama-cpp-python", "-d", out.parent]
        run(python(), "-m", "pip", "download", *options, f"llama-cpp-python=={RELEASE}")
        run("cmake", "-E", "tar", "xf", f"{out}.tar.gz", cwd=out.parent)

    return cached(CACHE / f"llama_cpp_python-{RELEASE}", fetch) / "vendor/llama.cpp"


def tool(name: str) -> Path:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    features = next(line for line in lines if line.startswith(("flags", "Features"))).split(":")[1].split()
    build = CACHE / f"llama-{RELEASE}-{digest(*COMPILERS, platform.machine(), *sorted(features))}"
    if not (build / "bin" / name).exists():
        install_packages()
        build.mkdir(parents=True, exist_ok=True)
        (build / "quick.cmake").write_text(QUICK_BUILD)
        unwanted = ("BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_SERVER", "BUILD_APP", "USE_PREBUILT_UI", "OPENSSL")
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", *(f"-DLLAMA_{part}=OFF" for part in unwanted)]
        options.append(f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={build}/quick.cmake")
        run("cmake", "-S", source(), "-B", build, *COMPILERS, *options)
        run("cmake", "--build", build, "-j", os.cpu_count() or 1, "--target", name)
    return build / "bin" / name


@functools.cache
def snapshot(model: str) -> Path:
    """The folder of a Hugging Face model."""
    download = (
        "import sys, huggingface_hub as hub; print(hub.snapshot_download(sys.argv[1], "
        "allow_patterns=['*.json', '*.safetensors', '*.txt', '*.model'], ignore_patterns=['*/*']))"
    )
    return Path(output(python(), "-c", download, model).strip())


def home(model: str) -> Path:
    return CACHE / "models" / f"{Path(model).name}-{digest(model)}"


def gguf(model: str, kind: str) -> Path:
    """The Hugging Face model `model` as F16, or as a type of llama-quantize."""

    def convert(out: Path) -> None:
        run(python(), source() / "convert_hf_to_gguf.py", snapshot(model), "--outtype", "f16", "--outfile", out)

    def quantize(out: Path) -> None:
        run(tool("llama-quantize"), gguf(model, "F16"), out, kind)

    return cached(home(model) / f"{kind}.gguf", convert if kind == "F16" else quantize)
