"""Greedy generation by stock ONNX Runtime GenAI. Run as a program, it serves a version that is installed elsewhere."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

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
    request = json.dumps([str(folder), list(prompt), count]).encode()
    environment = os.environ | {"PYTHONPATH": str(packages)}
    done = subprocess.run(
        [sys.executable, __file__], input=request, env=environment, stdout=subprocess.PIPE, check=True
    )
    answer = json.loads(done.stdout)
    assert answer["version"] == version
    return answer["tokens"]


if __name__ == "__main__":
    print(json.dumps({"version": og.__version__, "tokens": greedy(*json.load(sys.stdin))}))
