"""Runs stock ONNX Runtime GenAI. As a program, it does the jobs that need a process of their own."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnxruntime_genai as og

import exports


def greedy(folder: Path | str, prompt: Sequence[int], count: int) -> list[int]:
    """Stops before a token that ends the text."""
    model = og.Model(str(folder))
    generator = og.Generator(model, og.GeneratorParams(model))
    generator.append_tokens(list(prompt))
    tokens: list[int] = []
    while len(tokens) < count:
        generator.generate_next_token()
        if generator.is_done():
            break
        tokens.append(int(generator.get_next_tokens()[0]))
    return tokens


def greedy_in(version: str, folder: Path, prompt: Sequence[int], count: int) -> list[int]:
    """The same in another version of GenAI, which is installed on first use into a cached folder of its own."""
    packages = exports.CACHE / f"genai-{version}-{sys.implementation.cache_tag}"
    with exports.locked(packages):
        if not (packages / "ready").exists():
            options = ("--quiet", "--no-deps", "--upgrade", "--target", packages)
            exports.run(sys.executable, "-m", "pip", "install", *options, f"onnxruntime-genai=={version}")
            (packages / "ready").touch()
    answer = _in_new_process(greedy, str(folder), list(prompt), count, env={"PYTHONPATH": str(packages)})
    assert answer["version"] == version
    return answer["result"]


def logits_with_and_without_qnn(folder: Path, prompt: Sequence[int]) -> list[list[float]]:
    """A process can register QNN's provider only once, and GenAI uses it only if it did so itself."""
    return _in_new_process(_switch_providers, str(folder), list(prompt), env={})["result"]


def _switch_providers(folder: str, prompt: list[int]) -> list[list[float]]:
    qnn = importlib.import_module("onnxruntime_qnn")
    og.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    config = og.Config(folder)

    def last_logits() -> list[float]:
        model = og.Model(config)
        generator = og.Generator(model, og.GeneratorParams(model))
        generator.append_tokens(prompt)
        return generator.get_logits().ravel().tolist()

    config.append_provider("QNN")
    config.set_provider_option("QNN", "backend_type", "htp")
    config.set_provider_option("QNN", "soc_model", "69")
    on_npu = last_logits()
    config.clear_providers()
    return [on_npu, last_logits()]


def _in_new_process(job: Callable[..., Any], *arguments: Any, env: dict[str, str]) -> dict[str, Any]:
    """The answer goes through a file, since Qualcomm's compiler writes to standard output."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder) / "answer.json"
        request = json.dumps(arguments).encode()
        subprocess.run(
            [sys.executable, __file__, job.__name__, answer], input=request, env=os.environ | env, check=True
        )
        return json.loads(answer.read_text())


if __name__ == "__main__":
    result = globals()[sys.argv[1]](*json.load(sys.stdin))
    Path(sys.argv[2]).write_text(json.dumps({"version": og.__version__, "result": result}))
