"""Times ONNX Runtime GenAI or MNN once. peers.py runs this in the environment that has them.

As llama-bench does, it feeds arbitrary tokens and never stops early. Each step ends with an argmax, so the logits are
really made. The last line of output is JSON.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

BATCH = 512


@dataclass
class Session:
    reset: Callable[[], object]
    feed: Callable[[list[int]], object]


def genai(folder: Path, threads: int, context: int) -> Session:
    og = importlib.import_module("onnxruntime_genai")
    og.disable_telemetry_events()
    config = og.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = og.Model(config)
    parameters = og.GeneratorParams(model)
    parameters.set_search_options(max_length=context)
    generator = og.Generator(model, parameters)

    def feed(ids: list[int]) -> object:
        generator.append_tokens(ids)
        return generator.get_logits().argmax()

    return Session(lambda: generator.rewind_to(0), feed)


def mnn(folder: Path, threads: int, context: int) -> Session:
    llm = importlib.import_module("MNN.llm").create(str(folder / "config.json"))
    llm.set_config({"thread_num": threads, "reuse_kv": True})
    llm.load()

    def feed(ids: list[int]) -> object:
        if len(ids) > 1:
            llm.generate_init()  # Selects the prefill module; under reuse_kv, the cache stays.
        return llm.forward(ids).read().argmax()

    return Session(llm.reset, feed)


def rate(session: Session, count: int, batch: int) -> float:
    ids = [1000 + index * 7919 % 20000 for index in range(count)]
    start = time.perf_counter()
    for first in range(0, count, batch):
        session.feed(ids[first : first + batch])
    return count / (time.perf_counter() - start)


def main() -> None:
    peer, folder = sys.argv[1], Path(sys.argv[2])
    threads, depth, prompt, steps = map(int, sys.argv[3:])
    session = {"genai": genai, "mnn": mnn}[peer](folder, threads, max(1024, depth + steps + prompt + 1))
    rate(session, 33, 32)  # Warms both paths.
    session.reset()
    rate(session, depth, BATCH)
    decode = rate(session, steps, 1)
    if depth == 0:  # At a depth, one fill serves both, and the prefill starts `steps` tokens later.
        session.reset()
    print("\n" + json.dumps({"prefill": rate(session, prompt, BATCH), "decode": decode}), flush=True)


if __name__ == "__main__":
    main()
