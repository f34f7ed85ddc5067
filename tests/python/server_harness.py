"""Starts `dunnock serve` for a test, and writes small models for it without torch.

with serve(scripted_model(tmp_path / "model", ["Hello", " there", END])) as server:
    server.client().chat.completions.create(model=server.model, messages=[...])
"""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from harness import BUILD, Argument

if TYPE_CHECKING:
    import openai

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
START, END = "<|im_start|>", "<|im_end|>"
END_ID = 257  # After the 256 bytes, each of which is its own id, and START.
CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PATIENCE = 900  # Seconds. Only a fault, or a machine that is paused, takes more than a few.


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)

    def events(self) -> list[Any]:
        """The data of a stream's events, parsed but for "[DONE]". Comments are left out."""
        *blocks, rest = self.body.decode().split("\n\n")
        assert rest == "" and all(block.startswith(("data: ", ":")) and "\n" not in block for block in blocks)
        data = [block.removeprefix("data: ") for block in blocks if not block.startswith(":")]
        return [item if item == "[DONE]" else json.loads(item) for item in data]


@dataclass
class Server:
    process: subprocess.Popen[str]
    url: str
    model: str
    log: IO[bytes]

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])

    def client(self, api_key: str = "none") -> "openai.OpenAI":
        """The official client, with no retries and no proxy."""
        import openai

        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=api_key, max_retries=0, timeout=PATIENCE, http_client=direct
        )

    def send(
        self, path: str, body: Any = None, headers: Mapping[str, str] | None = None, method: str | None = None
    ) -> http.client.HTTPConnection:
        """Sends a request, and reads nothing yet. A dict goes as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, dict(headers or {}))
        return connection

    def ask(
        self, path: str, body: Any = None, headers: Mapping[str, str] | None = None, method: str | None = None
    ) -> Response:
        return receive(self.send(path, body, headers, method))

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def await_load(self, active: int, waiting: int = 0) -> None:
        def reached() -> bool:
            health = self.ask("/health").json()
            return (health["active"], health["waiting"]) == (active, waiting)

        wait_for(reached)

    def assert_prompt(self, chat: Mapping[str, Any], expected: str) -> None:
        """A server with one slot shows the tokens of a chat by what it reuses for a completion."""
        count = self.ask(CHAT, {**chat, "max_tokens": 1}).json()["usage"]["prompt_tokens"]
        usage = self.ask(COMPLETIONS, {"prompt": f"{expected}.", "max_tokens": 1}).json()["usage"]
        assert (usage["prompt_tokens"] - 1, usage["prompt_tokens_details"]["cached_tokens"]) == (count, count)

    def notes(self) -> str:
        """What it has written to standard error."""
        return os.pread(self.log.fileno(), 1 << 20, 0).decode(errors="replace")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def receive(connection: http.client.HTTPConnection) -> Response:
    with contextlib.closing(connection):
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())


def wait_for(condition: Callable[[], bool]) -> None:
    """Counts its own pauses rather than the clock, so that a machine that stalls fails no test."""
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("the server never reached the expected state")


@contextlib.contextmanager
def serve(model: Argument, *flags: Argument, env: Mapping[str, str] | None = None) -> Iterator[Server]:
    """A server on a free port of 127.0.0.1, with one thread, unless `flags` say otherwise.

    At the end it gets SIGTERM, and must exit with 0 unless the test has called `kill`.
    """
    words = [str(word) for word in (BUILD / "dunnock", "serve", model, *flags)]
    for flag, value in (("--port", "0"), ("--threads", "1")):
        words += [] if flag in words else [flag, value]
    environment = {name: value for name, value in os.environ.items() if name != "DUNNOCK_API_KEY"} | dict(env or {})
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as process,
    ):
        try:
            assert process.stdout
            name, _, url = process.stdout.readline().strip().removeprefix("Serving ").rpartition(" at ")
            server = Server(process, url, name, log)
            assert url, f"the server did not start:\n{server.notes()}"
            yield server
            was_killed = process.returncode == -signal.SIGKILL
            process.terminate()
            assert process.wait(PATIENCE) == 0 or was_killed, server.notes()
        finally:
            process.kill()


def _spell(data: bytes) -> str:
    """Bytes in the alphabet of byte-level BPE."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    return "".join(chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in data)


def _write_tokenizer(folder: Path, pieces: Sequence[bytes], template: str) -> dict[bytes, int]:
    """Text is encoded a byte at a time, but for START and END. Longer pieces can only be generated."""
    tokens = dict.fromkeys([*(bytes([byte]) for byte in range(256)), START.encode(), END.encode(), *pieces])
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE({_spell(token): index for token, index in ids.items()}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(START, normalized=False), AddedToken(END, normalized=False)])
    folder.mkdir(parents=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": END, "chat_template": template}))
    return ids


def _write_llama(
    folder: Path, vocabulary: int, hidden: int, layers: int, fill: Callable[[str, tuple[int, ...]], np.ndarray]
) -> Path:
    shapes: dict[str, tuple[int, ...]] = {"model.norm": (hidden,)}
    shapes |= dict.fromkeys(("model.embed_tokens", "lm_head"), (vocabulary, hidden))
    for layer in (f"model.layers.{index}" for index in range(layers)):
        shapes |= {f"{layer}.{name}_layernorm": (hidden,) for name in ("input", "post_attention")}
        shapes |= {f"{layer}.self_attn.{name}_proj": (hidden, hidden) for name in "qkvo"}
        shapes |= {f"{layer}.mlp.{name}_proj": (hidden, hidden) for name in ("gate", "up", "down")}
    weights = {f"{name}.weight": fill(name, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(weights, str(folder / "model.safetensors"))
    config = {
        "model_type": "llama",
        "vocab_size": vocabulary,
        "hidden_size": hidden,
        "intermediate_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": hidden // 32,
        "max_position_embeddings": 1 << 20,
        "tie_word_embeddings": False,
        "eos_token_id": END_ID,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def scripted_model(folder: Path, script: Sequence[str | bytes], template: str = CHATML) -> Path:
    """A model whose every reply is `script`, a token for each piece, at any usual temperature.

    No two pieces are alike. Each leads to the next; the last, and any other token, leads to the first. So a script
    that lacks END goes round for ever.
    """
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in script]
    assert len(set(pieces)) == len(pieces)
    ids = _write_tokenizer(folder, pieces, template)

    def fill(name: str, shape: tuple[int, ...]) -> np.ndarray:
        values = np.full(shape, float(name.endswith("norm")))
        if name == "model.embed_tokens":
            values[:, 0] = 1
            for place, piece in enumerate(pieces[:-1], 1):
                values[ids[piece], [0, place]] = 0, 1
        elif name == "lm_head":
            values[[ids[piece] for piece in pieces], range(len(pieces))] = 8
        return values

    return _write_llama(folder, len(ids), -(-len(pieces) // 64) * 64, 1, fill)


def random_model(folder: Path, template: str = CHATML, seed: int = 0) -> Path:
    """A seeded model whose reply depends on all of its prompt. It writes lower-case letters and never ends its turn, so
    a reply that is sent back has the tokens that it was generated with."""
    ids = _write_tokenizer(folder, [], template)
    rng = np.random.default_rng(seed)

    def fill(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name.endswith("norm"):
            return np.ones(shape)
        values = rng.standard_normal(shape) * (0.3 if name == "model.embed_tokens" else 1.5 / shape[1] ** 0.5)
        # The first channel is a constant that no layer changes, and the head turns it against all but the letters.
        if name == "model.embed_tokens":
            values[:, 0] = 1
        elif name.endswith(("o_proj", "down_proj")):
            values[0] = 0
        elif name == "lm_head":
            values[:, 0] = -1000
            values[ord("a") : ord("z") + 1, 0] = 0
        return values

    return _write_llama(folder, len(ids), 64, 2, fill)
