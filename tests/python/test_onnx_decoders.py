"""ONNX decoders as models: finding their files, feeding their ports, and the cache. ONNX Runtime judges the logits."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from harness import dunnock, dunnock_json, shared_data
from onnx_decoders import Decoder, write_decoder
from onnx_graphs import constant, graph_of, node, save, session, value

VOCABULARY, HEADS, HEAD_SIZE = 256, 2, 8
WIDTH = HEADS * HEAD_SIZE
GROUPS = [[5, 9, 200, 3], [17], [8, 1, 99], [4]]
USUAL = ("input_ids", "past_key_values.0.key", "past_key_values.0.value", "present.0.key", "present.0.value")


def decoder(
    names=USUAL, integers=TensorProto.INT64, head_size=HEAD_SIZE, table=40, offset=0, activation="Identity", seed=0
):
    """One attention layer over learned positions. Its inputs come in an unusual order."""
    ids, past_k, past_v, present_k, present_v = names
    rng = np.random.default_rng(seed)
    sizes = {"wte": (VOCABULARY, WIDTH), "wpe": (table, WIDTH), "head": (WIDTH, VOCABULARY)}
    sizes |= {f"w{part}": (WIDTH, WIDTH) for part in "qkv"}
    constants = [constant(name, rng.normal(size=size) / 2, "f4") for name, size in sizes.items()]
    constants += [constant("heads", [0, 0, HEADS, HEAD_SIZE]), constant("rows", [0, 0, WIDTH])]
    constants += [constant("zero", 0), constant("one", 1), constant("middle", [1, 3]), constant("offset", offset)]
    constants.append(constant("never", -np.inf, "f4"))
    nodes = [
        node("Cast", ["position_ids"], ["positions"], to=TensorProto.INT64),
        node("Add", ["positions", "offset"], ["shifted"]),
        node("Gather", ["wte", ids], ["te"]),
        node("Gather", ["wpe", "shifted"], ["pe"]),
        node("Add", ["te", "pe"], ["x"]),
    ]
    for part in "qkv":
        nodes.append(node("MatMul", ["x", f"w{part}"], [f"{part}1"]))
        nodes.append(node("Reshape", [f"{part}1", "heads"], [f"{part}2"]))
        nodes.append(node("Transpose", [f"{part}2"], [part], perm=[0, 2, 1, 3]))
    nodes += [
        node("Concat", [past_k, "k"], [present_k], axis=2),
        node("Concat", [past_v, "v"], [present_v], axis=2),
        node("Transpose", [present_k], ["kt"], perm=[0, 1, 3, 2]),
        node("MatMul", ["q", "kt"], ["scores"]),
        node("Shape", ["attention_mask"], ["mask_shape"]),
        node("Gather", ["mask_shape", "one"], ["total"]),
        node("Range", ["zero", "total", "one"], ["across"]),
        node("Unsqueeze", ["positions", "middle"], ["down"]),
        node("LessOrEqual", ["across", "down"], ["allowed"]),
        node("Where", ["allowed", "scores", "never"], ["masked"]),
        node("Softmax", ["masked"], ["shares"]),
        node("MatMul", ["shares", present_v], ["a1"]),
        node("Transpose", ["a1"], ["a2"], perm=[0, 2, 1, 3]),
        node("Reshape", ["a2", "rows"], ["a3"]),
        node(activation, ["a3"], ["a4"], name="odd_one"),
        node("MatMul", ["a4", "head"], ["logits"]),
    ]
    inputs = [value(name, ["batch", HEADS, "old", head_size]) for name in (past_v, past_k)]
    inputs += [value(name, ["batch", "fresh"], integers) for name in ("position_ids", ids)]
    inputs.append(value("attention_mask", ["batch", "old + fresh"], integers))
    return graph_of(nodes, inputs, [value(present_v), value("logits"), value(present_k)], constants)


def runtime_logits(model, groups, pairs=None):
    """`pairs` maps each past input to its present output, where the names are not the usual ones."""
    judge = session(model)
    kinds = {"int64": "i8", "int32": "i4", "float": "f4", "float16": "f2", "bool": "?"}
    feeds, rows, total = {}, [], 0
    for group in groups:
        total += len(group)
        known = {
            "attention_mask": [[1] * total],
            "position_ids": [range(total - len(group), total)],
            "use_cache_branch": [True],
        }
        for port in judge.get_inputs():
            kind = kinds[port.type[len("tensor(") : -1]]
            if len(port.shape) < 4:
                feeds[port.name] = np.array(known.get(port.name, [group]), kind)
            elif port.name not in feeds:
                size = port.shape[-1] if isinstance(port.shape[-1], int) else HEAD_SIZE
                feeds[port.name] = np.zeros([*port.shape[:-4], 1, port.shape[-3], 0, size], kind)
        results = dict(zip((port.name for port in judge.get_outputs()), judge.run(None, feeds), strict=True))
        rows.append(results["logits"][0])
        for name in feeds:
            present = (pairs or {}).get(name, name.replace("past_key_values", "past").replace("past", "present"))
            feeds[name] = results.get(present)
    return np.concatenate(rows).astype("f4")


@pytest.fixture
def logits(tmp_path):
    def run(model, groups=GROUPS, *flags):
        tokens = ";".join(",".join(map(str, group)) for group in groups)
        dunnock("logits", model, "--tokens", tokens, "-o", tmp_path / "l.npy", "--weights", "f32", *flags)
        return np.load(tmp_path / "l.npy")

    return run


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "模型 a").mkdir()
    return tmp_path / "模型 a"


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.shape == expected.shape
    assert abs(actual - expected).max() <= tolerance * abs(expected).max()


def refusal(model, *flags):
    done = dunnock("bench", model, "-p", 1, "-n", 0, "-r", 1, *flags, check=False)
    assert done.returncode == 1
    return done.stderr


def write_genai(folder, decoder_settings=(), **settings):
    text = json.dumps({"model": {"decoder": dict(decoder_settings), **settings}}, indent=1)
    (folder / "genai_config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")


def write_tokenizer(folder):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


# ---- Ports ----


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("integers", [TensorProto.INT32, TensorProto.INT64])
def test_ports_are_bound_by_name(folder, logits, integers, device):
    model = save(folder / "model.onnx", decoder(integers=integers))
    assert_close(logits(folder, GROUPS, "--device", device), runtime_logits(model, GROUPS))


def test_a_merged_decoder_takes_the_branch_with_a_cache(folder, logits):
    graph = decoder()
    expected = runtime_logits(save(folder / "plain.onnx", graph), GROUPS)
    names = [output.name for output in graph.output]
    without = graph_of([node("Unheard", ["input_ids"], names)], [], names)
    choice = node("If", ["use_cache_branch"], names, then_branch=graph_of(graph.node, [], names), else_branch=without)
    inputs = [*graph.input, value("use_cache_branch", [1], TensorProto.BOOL)]
    assert_close(logits(save(folder / "merged.onnx", graph_of([choice], inputs, names, graph.initializer))), expected)


def test_genai_config_gives_the_file_the_names_and_the_head_size(folder, logits):
    model = save(folder / "net.onnx", decoder(("ids", "k%s0", "v0_in", "k0_out", "v0_out"), head_size="kv_cache_dim"))
    (folder / "model.onnx").write_text("another file")
    settings = {
        "filename": "net.onnx",
        "inputs": {"input_ids": "ids", "past_key_names": "k%s%d", "past_value_names": "v%d_in"},
        "outputs": {"present_key_names": "k%d_out", "present_value_names": "v%d_out"},
    }
    write_genai(folder, settings)
    assert "does not give its head size" in refusal(folder)
    write_genai(folder, {**settings, "head_size": HEAD_SIZE})
    assert_close(logits(folder), runtime_logits(model, GROUPS, {"k%s0": "k0_out", "v0_in": "v0_out"}))


def test_config_gives_the_head_size(folder, logits):
    model = save(folder / "onnx/model.onnx", decoder(head_size="kv_cache_dim"))
    (folder / "config.json").write_text(json.dumps({"hidden_size": WIDTH, "num_attention_heads": HEADS}))
    assert_close(logits(folder), runtime_logits(model, GROUPS))


def test_what_cannot_be_fed_is_refused_with_the_reason(folder):
    def refused(graph):
        return refusal(save(folder / "model.onnx", graph))

    graph = decoder()
    del graph.input[:2]
    assert "it has no inputs for past keys and values" in refused(graph)
    graph = decoder()
    graph.input.append(value("ssm_state.0", [1, 4]))
    assert "its input 'ssm_state.0' is not supported" in refused(graph)
    graph = decoder()
    del graph.output[0]
    assert "the input 'past_key_values.0.value' but no output 'present.0.value'" in refused(graph)
    graph = decoder()
    graph.input[3].type.tensor_type.shape.dim[1].dim_value = 64
    assert "input 'input_ids' is fixed at 64 along axis 1" in refused(graph)
    write_genai(folder, {"pipeline": [{"context": {"filename": "model.onnx"}}]}, type="decoder-pipeline")
    assert "model.decoder.sliding_window: it is absent" in refusal(folder)


@pytest.mark.parametrize(
    ("offset", "config", "genai", "limit"),
    [(0, None, None, 40), (2, None, None, 38), (0, 30, None, 30), (0, 500, None, 40), (0, 30, 20, 20)],
)
def test_the_context_limit_stays_within_the_table_of_positions(folder, logits, offset, config, genai, limit):
    model = save(folder / "model.onnx", decoder(offset=offset))
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": config}))
    write_genai(folder, context_length=genai)
    full = [list(range(limit - 1)), [7]]
    assert_close(logits(folder, full), runtime_logits(model, full))
    assert f"over the model's limit of {limit}" in refusal(folder, "--context", limit + 1)


# ---- Files ----


@pytest.mark.parametrize("name", ["model.onnx", "onnx/model.onnx", "only.ONNX", "onnx/only.onnx"])
def test_a_folder_or_its_file_is_a_model_with_a_tokenizer(folder, name):
    model = save(folder / name, decoder())
    if "model" in name:
        (model.parent / "model_q4.onnx").write_text("another file")
    prompt = write_tokenizer(folder).encode("Hello").ids
    first = int(runtime_logits(model, [prompt])[-1].argmax())
    for given in {folder, model, model.parent}:
        assert dunnock_json("tokenize", given, stdin="Hello")["ids"] == prompt
        answer = dunnock_json("run", given, "--raw", "Hello", "-n", 1, "--temperature", 0, "--weights", "f32")
        assert answer["tokens"] == [first]


def test_a_partly_quantized_file_has_one_name_for_its_weights(folder, tmp_path):
    model = onnx.load(write_decoder(folder, Decoder()) / "model.onnx")
    shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
    chosen = next(n for n in model.graph.node if n.op_type == "MatMul" and shapes.get(n.input[1]) == [48, 24])
    codes = np.random.default_rng(0).integers(256, size=(24, 3, 8))
    model.graph.initializer.extend([constant("codes", codes, "u1"), constant("scales", np.full(72, 2**-9), "f4")])
    sizes = {"K": 48, "N": 24, "bits": 4, "block_size": 16, "domain": "com.microsoft"}
    chosen.CopyFrom(node("MatMulNBits", [chosen.input[0], "codes", "scales"], list(chosen.output), **sizes))
    onnx.save(model, folder / "model.onnx")
    dunnock("convert", folder, "-o", tmp_path / "m.dnk")
    for source in (folder, tmp_path / "m.dnk"):
        assert dunnock_json("inspect", source)["decoder"]["weights"] == "q8"


def test_several_files_are_listed(folder):
    for name in ("b.onnx", "a.onnx"):
        save(folder / name, decoder())
    assert "2 .onnx files; give one of them: a.onnx, b.onnx" in refusal(folder)


def test_genai_config_gives_the_ids_that_end_an_answer(folder):
    save(folder / "model.onnx", decoder())
    write_tokenizer(folder)
    command = ("run", folder, "--raw", "Hello", "-n", 4, "--temperature", 0)
    free = dunnock_json(*command)
    assert (len(free["tokens"]), free["finish_reason"]) == (4, "length")
    write_genai(folder, eos_token_id=[free["tokens"][0]])
    ended = dunnock_json(*command)
    assert (ended["tokens"], ended["finish_reason"]) == (free["tokens"][:1], "stop")


def test_the_cache_notices_a_change_of_external_data(folder, tmp_path, logits):
    for seed, place in enumerate((folder, tmp_path / "other")):
        path = save(place / "model.onnx", decoder(seed=seed))
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin")
    assert_close(logits(folder), runtime_logits(folder / "model.onnx", GROUPS))
    shutil.copyfile(tmp_path / "other/weights.bin", folder / "weights.bin")
    assert_close(logits(folder), runtime_logits(tmp_path / "other/model.onnx", GROUPS))


# ---- Reports ----


def test_unraised_nodes_run_and_are_noted_on_every_load(folder, tmp_path, logits):
    model = save(folder / "model.onnx", decoder(activation="Sin"))
    assert_close(logits(folder), runtime_logits(model, GROUPS))
    dunnock("convert", folder, "-o", tmp_path / "m.dnk")
    for source in (folder, folder, tmp_path / "m.dnk"):
        assert "odd_one" in dunnock("bench", source, "-p", 1, "-n", 0, "-r", 1).stderr
        assert "odd_one" in dunnock_json("inspect", source)["unraised"]


@pytest.mark.parametrize("tied", [False, True])
def test_inspect_predicts_memory_and_packs_nothing(folder, tmp_path, tied):
    graph = decoder()
    if tied:
        graph.initializer[2].CopyFrom(constant("head", onnx.numpy_helper.to_array(graph.initializer[0]).T, "f4"))
    save(folder / "model.onnx", graph)
    flags = ("--context", 32, "--weights", "q8", "--kv", "f16")
    report = dunnock_json("inspect", folder, *flags, "--graph", env={"XDG_CACHE_HOME": tmp_path / "cache"})
    assert not (tmp_path / "cache").exists()
    assert (report["unraised"], report["ops"]["final"]["Attention"], report["raised"]["Softmax"]) == ([], 1, 1)
    assert report["outputs"] == [{"name": "logits", "type": "F32", "shape": ["wanted", "256"]}]
    assert "past_key_values.0.key" in report["graphs"]["after_folding"]
    assert "past_key_values.0.key" not in report["graphs"]["final"]
    assert report["weight_bytes"] == dunnock_json("bench", folder, "-p", 1, "-n", 0, "-r", 1, *flags)["weight_bytes"]
    # The CPU holds pages of 64 positions, and pads each of the 2 heads' values to 16.
    assert report["cache_bytes"] == 64 * (WIDTH + 2 * 16) * 2
    assert report["memory_bytes"] == report["weight_bytes"] + report["cache_bytes"] + report["activation_bytes"]
    assert "Nodes after raising and fusion" in dunnock("inspect", folder).stdout


# ---- Other people's files ----


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("tiny-random-gpt2-fp32/past.onnx", 1e-5),
        ("tiny-random-gpt2-fp16-cuda/past.onnx", 1e-2),
        ("tiny-graph-capture-gqa/model.onnx", 1e-2),
        ("tiny-qwen35-cuda/decoder.onnx", 1e-2),
    ],
)
def test_the_test_models_of_onnx_runtime_genai_run(logits, name, tolerance):
    """Those in F16 run in F32 here, so they differ by the runtime's rounding."""
    model = shared_data(f"onnx/{name}")
    assert_close(logits(model.parent), runtime_logits(model, GROUPS), tolerance)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("tiny-random-lfm2-fp32", "its input 'past_conv.0' is not supported"),
        ("tiny-random-llama-graph-only", "its external data file 'model.onnx.data' is missing"),
    ],
)
def test_the_others_are_refused_by_name(name, words):
    assert words in refusal(shared_data(f"onnx/{name}"))
