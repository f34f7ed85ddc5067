"""Measures the server's total decode rate for one client and for several, in interleaved rounds, and its prefill rate.

Prints Markdown. Exits with status 1 unless the several get 2.5 times the rate of one, or 60% of the prefill rate.
"""

import argparse
import http.client
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlsplit

GAIN, PREFILL_SHARE = 2.5, 0.6
OPENINGS = [
    "The history of the bicycle begins",
    "Here is a long story about a lighthouse keeper. Once",
    "To bake a loaf of bread at home, first",
    "Small garden birds get through the winter by",
]


def post(address: str, **body: Any) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection(address)
    connection.request("POST", "/v1/completions", json.dumps({"temperature": 0, **body}))
    return connection


def response_of(connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
    response = connection.getresponse()
    if response.status != 200:
        sys.exit(f"the server answered {response.status}: {response.read().decode()}")
    return response


def token_times(address: str, prompt: str, tokens: int) -> list[float]:
    """When each token's text reached the client. One that completes no character sends nothing, and is not counted."""
    with closing(post(address, prompt=prompt, max_tokens=tokens, stream=True)) as connection:
        events = ((time.perf_counter(), line) for line in response_of(connection) if line.startswith(b"data: {"))
        return [moment for moment, line in events if json.loads(line[6:])["choices"][0]["text"]]


def decode_rate(address: str, clients: int, tokens: int) -> float:
    """All clients' tokens a second, from when the last has its first token until the first has its last."""
    with ThreadPoolExecutor(clients) as pool:
        prompts = [OPENINGS[index % len(OPENINGS)] for index in range(clients)]
        streams = list(pool.map(lambda prompt: token_times(address, prompt, tokens), prompts))
    if min(map(len, streams)) < tokens / 2:
        sys.exit("a reply ended too early to be timed")
    start, end = max(times[0] for times in streams), min(times[-1] for times in streams)
    if end <= start:
        sys.exit("the replies did not overlap; raise --tokens")
    # Each client's own rate within that time, so that no step is counted in part.
    inside = [[moment for moment in times if start <= moment <= end] for times in streams]
    return sum((len(times) - 1) / (times[-1] - times[0]) for times in inside)


def prefill_rate(address: str, tokens: int, seed: int) -> float:
    prompt = random.Random(seed).choices(range(32, 256), k=tokens)
    with closing(post(address, prompt=prompt, max_tokens=1)) as connection:
        return float(json.load(response_of(connection))["timings"]["prompt_per_second"])


def measure(address: str, options: argparse.Namespace) -> tuple[list[float], list[float], list[float]]:
    """The rates of one client, of several and of prefill, in each round. The first two take turns at going first."""
    decode_rate(address, options.clients, options.tokens // 4)
    decode: dict[int, list[float]] = {1: [], options.clients: []}
    prefill = []
    for index in range(options.rounds):
        for clients in list(decode)[:: -1 if index % 2 else 1]:
            decode[clients].append(decode_rate(address, clients, options.tokens))
        prefill.append(prefill_rate(address, options.prompt, index))
    return decode[1], decode[options.clients], prefill


def spread(values: list[float], digits: int = 1) -> str:
    return f"{median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--dunnock", type=Path, default=Path(__file__).resolve().parents[1] / "build/dunnock")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--weights", default="auto")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=64, help="in each reply")
    parser.add_argument("--prompt", type=int, default=512, help="tokens that time the prefill")
    options = parser.parse_args()
    if options.clients < 2 or options.tokens < 32:
        parser.error("give at least 2 clients and 32 tokens")

    flags = ("--device", options.device, "--weights", options.weights, "--threads", options.threads, "--json")
    command = (options.dunnock.resolve(), "serve", options.model, "--port", 0, "--parallel", options.clients, *flags)
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE) as server:
        try:
            line = server.stdout.readline() if server.stdout else b""
            if not line:
                sys.exit("the server did not start")
            ready = json.loads(line)
            one, several, prefill = measure(urlsplit(ready["url"]).netloc, options)
        finally:
            server.terminate()

    target = min(GAIN * median(one), PREFILL_SHARE * median(prefill))
    ratios = [together / alone for together, alone in zip(several, one, strict=True)]
    print(f"| Model | 1 client | {options.clients} clients, in all | Ratio | Prefill of {options.prompt} | Target |")
    print("|---|---|---|---|---|---|")
    rates = f"{spread(one)} | {spread(several)} | {spread(ratios, 2)} | {spread(prefill)}"
    print(f"| {ready['model']} | {rates} | {target:.1f} |")
    print(f"\nTokens a second on {options.threads} threads: the median of {options.rounds} rounds, and their range.")
    print(f"The target is {GAIN} times one client's rate, or {PREFILL_SHARE:.0%} of the prefill rate if that is lower.")
    return 0 if median(several) >= target else 1


if __name__ == "__main__":
    sys.exit(main())
