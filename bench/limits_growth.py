"""Jobs that can be made ten times as large."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from limits_inputs import EXACTLY, llama, onnx_decoder, plain_graph, prose, write
from limits_jobs import CHAT, Job, Post

ONE_TOKEN = ("-n", 1, *EXACTLY)
SAMPLING = ("-n", 100, "--seed", 1, "--top-k", 0, *EXACTLY)


@dataclass(frozen=True)
class Growth:
    name: str
    size: int
    unit: str
    make: Callable[[Path, int], Job]
    is_quadratic: bool = False  # In time, by its nature.


def tokenize(folder: Path, size: int) -> Job:
    return Job(("tokenize", llama(folder, 1000)), write(folder / "text", prose(size)))


def render(folder: Path, count: int) -> Job:
    messages = [{"role": ("user", "assistant")[i % 2], "content": f"<|im_end|> {i} " * 4} for i in range(count)]
    return Job(("tokenize", llama(folder), "--messages", write(folder / "chat.json", messages)))


def prefill(folder: Path, tokens: int) -> Job:
    return Job(("run", llama(folder), "--raw", prose(tokens), *ONE_TOKEN))


def request(folder: Path, tokens: int) -> Job:
    body = json.dumps({"messages": [{"role": "user", "content": prose(tokens)}], "max_tokens": 1}).encode()
    return Job(("serve", llama(folder), *EXACTLY), client=lambda post: post(CHAT, body))


def constrain(folder: Path, vocabulary: int) -> Job:
    schema = write(folder / "schema.json", {"type": "string", "pattern": "^[a-m]{500,}$"})
    return Job(("run", llama(folder, vocabulary), "Hi", "--json-schema", schema, *SAMPLING))


def execute(folder: Path, nodes: int) -> Job:
    np.save(folder / "x.npy", np.ones((4, 8), "f4"))
    return Job(("exec", plain_graph(folder, nodes), "--input", f"x={folder}/x.npy", "-o", folder / "out"))


def export(folder: Path, model: Path) -> Job:
    return Job(("export", model, "-o", folder / "out", "--context", 32, "--window", 8, "--threads", 1, "--no-cache"))


def converse(post: Post, turns: int) -> list[int]:
    """Gives how many tokens of each turn's prompt the model had to run."""
    messages, evaluated = [], []
    for _ in range(turns):
        messages.append({"role": "user", "content": "And then?"})
        reply = post(CHAT, json.dumps({"messages": messages, "max_tokens": 8, "seed": 1}).encode())
        messages.append({"role": "assistant", "content": reply["choices"][0]["message"]["content"]})
        evaluated.append(reply["usage"]["prompt_tokens"] - reply["usage"]["prompt_tokens_details"]["cached_tokens"])
    return evaluated


def chat(folder: Path, turns: int) -> Job:
    return Job(("serve", llama(folder), *EXACTLY), client=lambda post: converse(post, turns))


GROWTHS = [
    Growth("Tokenize", 200_000, "bytes", tokenize),
    Growth("Render and tokenize a chat", 2000, "messages", render),
    Growth("Prefill", 800, "tokens", prefill, is_quadratic=True),
    Growth("Prefill in the server", 800, "tokens", request, is_quadratic=True),
    Growth("Load a vocabulary", 26_000, "tokens", lambda f, n: Job(("run", llama(f, n), "Hi", *ONE_TOKEN))),
    Growth("Load it and sample 100 tokens", 26_000, "tokens", lambda f, n: Job(("run", llama(f, n), "Hi", *SAMPLING))),
    Growth("The same under a schema", 26_000, "tokens", constrain),
    Growth("Import an ONNX graph", 3000, "nodes", lambda f, n: Job(("inspect", plain_graph(f, n), "--dim", "n=4"))),
    Growth("Execute it", 3000, "nodes", execute),
    Growth(
        "Export it", 3000, "nodes", lambda f, n: Job(("export", plain_graph(f, n), "--dim", "n=4", "-o", f / "out"))
    ),
    Growth("Load a Llama and run it", 32, "layers", lambda f, n: Job(("run", llama(f, layers=n), "Hi", *ONE_TOKEN))),
    Growth("Export a Llama", 32, "layers", lambda f, n: export(f, llama(f, layers=n))),
    Growth(
        "Raise an ONNX decoder and run it",
        32,
        "layers",
        lambda f, n: Job(("run", onnx_decoder(f, n), "Hi", *ONE_TOKEN)),
    ),
    Growth("Chat through the server", 20, "turns", chat, is_quadratic=True),
]
