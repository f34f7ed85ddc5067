"""`inspect --target qnn` names root causes, agrees with the HTP's compiler both ways, and offers fixes that work."""

import json
import shlex

import numpy as np
import onnx
import pytest

import npu
from harness import dunnock
from onnx_decoders import Decoder, write_decoder

X = "float[2,4] x"
ROWS = "float[1,8,64] x"
NBITS = "com.microsoft.MatMulNBits<K=64,N=32,bits=4,block_size=32>"
CODES = "uint8[32,2,16] w, float[64] ws"
SQUARES = "p=Pow(d,two) v=ReduceMean(p,last) a=Add(v,e) s=Sqrt(a) n=Div(d,s)"
NORM = "float two={2}, int64[1] last={-1}, float e={0.00001}, float[64] w, float[64] wb"
LAST_FROM = "int64[1] end={9223372036854775807}, int64[1] axis={3}"

# Each is the inputs, the constants, the nodes, and each blocker as its op and words of its cause.
GRAPHS = {
    "r35: a run-time start": (
        "int16[1,1,1,100] data, int64[1] start",
        LAST_FROM,
        "y=Slice(data,start,end,axis)",
        [("Slice", "from input 'start'")],
    ),
    "its dependants": (
        "float[1,1,1,100] data, int64[1] start",
        f"{LAST_FROM}, int64[1] one={{1}}",
        "b=Add(start,one) a=Slice(data,b,end,axis) m=Softmax(a) s=Shape(m) r=Reshape(m,s) e=Expand(r,s) y=Relu(e)",
        [("Slice", "from input 'start'")],
    ),
    "a fixed start": ("float[1,1,1,100] x", f"{LAST_FROM}, int64[1] k={{3}}", "y=Slice(x,k,end,axis)", []),
    "a symbol, once": ("float[n,4] x, float[n,4] z", "", "a=Add(x,z) s=Shape(a) y=Reshape(a,s)", [("input", "'n'")]),
    "folded arithmetic": (X, "", "s=Shape(x) p=ReduceProd(s) c=ConstantOfShape(s) a=Add(x,c) y=Reshape(a,p)", []),
    "split": (f"{X}, int64[2] parts", "", "y,z=Split<axis=1>(x,parts)", [("Split", "'parts'")]),
    "reshape": (f"{X}, int64[2] to", "", "y=Reshape(x,to)", [("Reshape", "'to'")]),
    "expand": (f"{X}, int64[3] to", "", "y=Expand(x,to)", [("Expand", "'to'")]),
    "range": ("int32 n", "int32 k={1}", "y=Range(k,n,k)", [("Range", "limit at run time from input 'n'")]),
    "run-time indices": (f"{X}, int64[3] i", "", "y=Gather(x,i)", []),
    "sizes from data": (X, "", "i=NonZero(x) y=Add(i,i)", [("NonZero", "depends on the data")]),
    "ops that we lack": ("float[1,2,4,4] x", "float[2,2,1,1] w", "c=Conv(x,w) y=Relu(c)", []),
    "and what follows": ("float[1,2,4,4] x", "float[2,2,1,1] w", "c=Conv(x,w) y=Acos(c)", [("Acos", "no op")]),
    "composite ops": (X, "float[4] w", "a=BatchNormalization(x,w,w,w,w) y=LogSoftmax(a)", []),
    "and one that it lacks": (X, "", "y=ReduceL1(x)", [("ReduceL1", "no op")]),
    "erf": (X, "", "y=Erf(x)", [("Erf", "no op")]),
    "erf in a gelu": (
        X,
        "float r={1.4142135}, float one={1}, float half={0.5}",
        "a=Div(x,r) e=Erf(a) b=Add(e,one) c=Mul(x,b) y=Mul(c,half)",
        [],
    ),
    "r45: attention": (ROWS, "", "y=Attention<is_causal=1,q_num_heads=4,kv_num_heads=4>(x,x,x)", []),
    "r45: with a bool mask": (
        f"{ROWS}, bool[8,8] m",
        "",
        "y=Attention<q_num_heads=4,kv_num_heads=4>(x,x,x,m)",
        [("Attention", "BOOL mask")],
    ),
    "r45: contrib": (ROWS, "", "y=com.microsoft.MultiHeadAttention<num_heads=4>(x,x,x)", [("MultiHeadAttention", "")]),
    "a type, once": ("int16[2,4] x", "", "a=Add(x,x) t=Transpose(a) y=Abs(t)", [("Add", "I16")]),
    "integer products": ("int32[4,4] x", "", "a=Add(x,x) y=MatMul(a,x)", [("MatMul", "I32")]),
    "a cast": ("int32[4] x", "", "y=Cast<to=5>(x)", [("Cast", "I32 to I16")]),
    "int64 within": (X, "", "a=Cast<to=7>(x) t=Transpose(a) y=Add(t,t)", []),
    "int64 at the end": (X, "", "y=Cast<to=7>(x)", [("Cast", "I64 result")]),
    "an integer exponent": (X, "int64 k={2}", "y=Pow(x,k)", [("Pow", "exponent")]),
    "rank 5": ("float[2,2,2,2,2] x", "", "y=Softmax(x)", []),
    "rank 6, once": ("float[2,2,2,2,2,2] x", "", "a=Relu(x) y=Add(a,a)", [("Relu", "rank 6")]),
    "rank 6 in a shuffle": (
        "float[1,8,3,3] x",
        "int64[6] s={1,2,2,2,3,3}, int64[4] u={1,2,6,6}",
        "a=Reshape(x,s) t=Transpose<perm=[0,1,4,2,5,3]>(a) y=Reshape(t,u)",
        [],
    ),
    "an attribute": (X, "int32 a={1}", "y=CumSum<reverse=1>(x,a)", [("CumSum", "reverse=0")]),
    "a norm's axis": (X, "float[2,4] w", "y=RMSNormalization<axis=0>(x,w)", [("RMSNormalization", "last axis")]),
    "four bits": (ROWS, CODES, f"y={NBITS}(x,w,ws)", []),
    "four bits, rank 2": ("float[8,64] x", CODES, f"y={NBITS}(x,w,ws)", [("MatMulNBits", "rank 2")]),
    "float zero points": (ROWS, f"{CODES}, float[64] wz", f"y={NBITS}(x,w,ws,wz)", [("MatMulNBits", "zero points")]),
    "a ragged block": ("float[1,8,48] x", CODES, f"y={NBITS.replace('64', '48')}(x,w,ws)", [("MatMulNBits", "48")]),
    "weights by channel": (
        X,
        "int8[4,3] w, float[3] ws",
        "a=DequantizeLinear(w,ws) y=MatMul(x,a)",
        [("DequantizeLinear", "several scales")],
    ),
    "with activations too": (
        "uint16[2,4] x",
        "int8[4,3] w, float[3] ws, float s={1}, uint16 z={0}",
        "d=DequantizeLinear(x,s,z) a=DequantizeLinear(w,ws) m=MatMul(d,a) y=QuantizeLinear(m,s,z)",
        [],
    ),
}

# These compile whatever they give.
RESULTS = {
    "r22: rms norm": (ROWS, NORM, f"d=Identity(x) {SQUARES} y=Mul(n,w)", [("Sqrt", "spelled-out norm")]),
    "r22: fused": (ROWS, "float[64] w", "y=RMSNormalization(x,w)", []),
    "r22: bare layer norm": (ROWS, NORM, f"m=ReduceMean(x,last) d=Sub(x,m) {SQUARES} y=Neg(n)", [("Sqrt", "norm")]),
    "r22: whole layer norm": (ROWS, NORM, f"m=ReduceMean(x,last) d=Sub(x,m) {SQUARES} g=Mul(n,w) y=Add(g,wb)", []),
    "a length": (ROWS, "int64[1] last={-1}", "y=ReduceL2(x,last)", [("ReduceL2", "overflow")]),
    "a wide constant": ("int64[1,8,64] x", "int64 k={1099511627776}", "y=Min(x,k)", [("Min", "32 bits")]),
}


def write_graph(path, inputs, constants, nodes):
    """A constant that is given no value is all ones."""
    declared = [each if "=" in each else each + "={1}" for each in constants.split(", ") if each]
    header = '<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => (y) <{', '.join(declared)}> {{{nodes}}}")
    for tensor in model.graph.initializer:
        if tensor.name.startswith("w"):
            ones = np.ones(tensor.dims, onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
            tensor.CopyFrom(onnx.numpy_helper.from_array(ones, tensor.name))
    onnx.save(model, path)
    return path


def blockers_of(model, *flags):
    done = dunnock("inspect", model, "--target", "qnn", "--json", *flags, check=False)
    assert done.stdout, done.stderr
    blockers = json.loads(done.stdout)["blockers"]
    assert done.returncode == (1 if blockers else 0)
    return blockers


def check(folder, inputs, constants, nodes, expected):
    """Checks the blockers; and that export takes the graph, leaving none, just if the fix says that it does."""
    model = write_graph(folder / "it's a graph.onnx", inputs, constants, nodes)
    blockers = blockers_of(model)
    assert [each["op"] for each in blockers] == [op for op, _ in expected]
    assert all(words in each["cause"] for each, (_, words) in zip(blockers, expected, strict=True)), blockers
    if blockers and blockers[0]["fix"].startswith("dunnock export"):
        dunnock(*[word.replace("=N", "=3") for word in shlex.split(blockers[0]["fix"], comments=True)[1:]])
        assert blockers_of("static") == []
    elif blockers:
        assert dunnock("export", model, "-o", "static", check=False).returncode == 1
    return model


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compiles(model):
    try:
        npu.on_simulator(model)
    except npu.RefusedError:
        return False
    return True


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_has_blockers_just_if_the_compiler_refuses_it(name, tmp_path):
    assert compiles(check(tmp_path, *GRAPHS[name])) == (not GRAPHS[name][-1])


@pytest.mark.parametrize("name", RESULTS)
def test_a_graph_that_compiles_has_blockers_just_if_its_result_is_wrong(name, tmp_path):
    model = check(tmp_path, *RESULTS[name])
    feed = {"x": np.resize([800, -800], (1, 8, 64)).astype(np.int64 if "wide" in name else np.float32)}
    actual, expected = (npu.outputs(session(model), feed)["y"] for session in (npu.on_simulator, npu.on_cpu))
    assert np.allclose(actual, expected, atol=0.02) == (not RESULTS[name][-1])


def test_the_text_names_the_node_and_the_fix_and_a_given_size_counts_as_fixed(tmp_path):
    nodes = '["tail"] y=Slice(data,start,end,axis)'
    model = write_graph(tmp_path / "m.onnx", "float[n,1,1,100] data, int64[1] start", LAST_FROM, nodes)
    done = dunnock("inspect", model, "--target", "qnn", "--dim", "n=2", check=False)
    assert done.returncode == 1 and "1 blocker keeps" in done.stderr
    assert "Slice 'tail': " in done.stdout and f"Fix: dunnock export {model} -o static --dim n=2\n" in done.stdout
    assert blockers_of(model, "--dim", "n=2", "--dim", "start=10") == []
    assert "Blockers" not in dunnock("inspect", model).stdout


def test_a_decoder_gets_a_few_lines_and_its_export_none(tmp_path):
    blockers = blockers_of(write_decoder(tmp_path / "llama", Decoder()))
    assert len(blockers) <= 8
    assert [each["node"] for each in blockers if each["op"] == "input"] == [
        "input_ids",
        "input_ids",
        "attention_mask",
        "past_key_values.0.key",
    ]
    [fix] = {each["fix"] for each in blockers}
    dunnock(*shlex.split(fix)[1:])
    assert blockers_of("static") == []

    dunnock("convert", tmp_path / "llama", "-o", "llama.dnk")
    assert [each["fix"] for each in blockers_of("llama.dnk")] == ["dunnock export llama.dnk -o static"]


def test_no_export_is_promised_for_a_decoder_that_it_refuses(tmp_path):
    blockers = blockers_of(write_decoder(tmp_path / "alibi", Decoder(change="alibi")))
    assert blockers and all("export cannot" in each["fix"] and "unraised" in each["fix"] for each in blockers)
