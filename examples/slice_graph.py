"""Writes graph.onnx, the small dynamic graph of the manual's examples, and its inputs data.npy and start.npy.

It computes y = data[:, start:], so the size of its result depends on a value. That keeps it off an NPU as it is.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

graph = helper.make_graph(
    [helper.make_node("Slice", ["data", "start", "end", "axis"], ["y"], name="tail")],
    "slice",
    inputs=[
        helper.make_tensor_value_info("data", TensorProto.FLOAT, ["batch", "length"]),
        helper.make_tensor_value_info("start", TensorProto.INT64, [1]),
    ],
    outputs=[helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", "rest"])],
    initializer=[
        numpy_helper.from_array(np.array([np.iinfo(np.int64).max]), "end"),
        numpy_helper.from_array(np.array([1]), "axis"),
    ],
)
onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), "graph.onnx")
np.save("data.npy", np.arange(64, dtype=np.float32).reshape(1, 64))
np.save("start.npy", np.array([-3]))
