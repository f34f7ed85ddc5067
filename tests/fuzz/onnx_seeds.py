"""Seeds from our decoders and random graphs, and from the node cases that the onnx package computes."""

from dataclasses import replace

import numpy as np
import onnx as onnx_package
from onnx import numpy_helper

from onnx_decoders import Decoder, write_decoder
from plain_exports import write
from random_graphs import random_graph
from test_onnx_attention import FUSED, SPELLINGS, SWITCHED
from test_onnx_conformance import as_array, load_cases, obstacles

# Inputs of contrib ops, which those cases lack.
NBITS = {"b": np.ones((2, 1, 8), "u1"), "scales": np.ones(2, "f4")}
CONTRIB = {
    "y = com.microsoft.MatMulNBits<K=16, N=2, bits=4, block_size=16>(x, b, scales)": NBITS,
    "y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x)": {},
    "y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.1>(x, x, gain)": {"gain": np.ones(16, "f4")},
}


def with_constants(case):
    """All inputs but the first become initializers, whose values the fuzzer can change."""
    graph = case.model.graph
    for port, given in zip(graph.input[1:], case.inputs[1:], strict=True):
        graph.initializer.append(numpy_helper.from_array(as_array(given), port.name))
    del graph.input[1:]
    return case.model.SerializeToString()


def onnx(build, scratch):
    switched = [replace(decoder, switch="length") for decoder in SWITCHED.values()]
    for decoder in [*SPELLINGS.values(), FUSED, Decoder(half=True, window=3, cap=(2, 2)), *switched]:
        model = onnx_package.load(write_decoder(scratch, decoder) / "model.onnx")
        (scratch / "data").unlink(missing_ok=True)
        onnx_package.save(
            model, scratch / "model.onnx", save_as_external_data=True, location="data", size_threshold=1024
        )
        files = {name: (scratch / name).read_bytes() for name in ("model.onnx", "config.json")}
        yield files | {f"data+{(scratch / 'data').stat().st_size}": b""}
    for seed in range(30):
        yield {"model.onnx": random_graph(seed, scratch / "model.onnx")[0].read_bytes()}
    for text, constants in CONTRIB.items():
        yield {"model.onnx": write(scratch / "model.onnx", text, {"x": "float[1, n, 16]"}, constants).read_bytes()}
    for case in load_cases(build):
        if not obstacles(case) and len(file := with_constants(case)) < 2048:
            yield {"model.onnx": file}
