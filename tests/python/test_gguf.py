"""GGUF files written by the `gguf` package: every architecture and type against transformers, splits, and damage."""

import functools
import json
import math
import random
import shutil
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest

from distances import mean_divergence, relative_error
from gguf_files import (
    FAMILIES,
    SCALE_FIELDS,
    WIDE,
    Model,
    Type,
    dequantized_logits,
    family_folder,
    from_folder,
    with_types,
)
from harness import driver, dunnock, dunnock_json, run
from test_hub import hub
from tiny_families import family_logits
from tiny_models import CORPUS, our_logits, seeded_tokens

__all__ = ["hub"]

TOKENS = seeded_tokens(30)
GROUPS = [TOKENS[:27], TOKENS[27:28], TOKENS[28:]]
EXACT = ("--weights", "f32", "--kv", "f32")


def logits(path, *flags):
    return our_logits(path, GROUPS, "--device", "cpu", "--threads", 1, *flags)


def refusal(path):
    done = dunnock("logits", path, "--tokens", 1, "-o", path.parent / "none.npy", "--no-cache", check=False)
    assert done.returncode == 1
    return done.stderr


def weights_of(path, *flags):
    return dunnock_json("bench", path, "-p", 1, "-n", 0, "-r", 1, "--device", "cpu", *flags)["weights"]


@functools.cache
def llama():
    return from_folder("llama", family_folder("llama"))


@functools.cache
def wide():
    return from_folder("llama", family_folder("llama", **WIDE))


def floats(values):
    return Type.F32, np.array(values, np.float32)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A quantized file, and its logits."""
    path = with_types(llama(), Type.Q4_0, Type.Q8_0).write(tmp_path_factory.mktemp("whole") / "tiny 模型.gguf")
    return path, logits(path)


# ---- Architectures ----


def check_family(family, path, keys=None, tensors=None, flags=(), **settings):
    folder = family_folder(family, **settings)
    from_folder(FAMILIES[family][0], folder).changed(keys, tensors).write(path)
    assert relative_error(logits(path, *EXACT, *flags), family_logits(folder, TOKENS)) < 1e-4


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "phi4_mini"])
def test_architecture(family, tmp_path):
    check_family(family, tmp_path / "m.gguf")


@pytest.mark.parametrize(("original", "context"), [(32, 32), (16, 32)], ids=["short", "long"])
def test_longrope_factors(original, context, tmp_path):
    short, long = [1.0, 1.1, 1.3, 1.5, 1.8, 2.0], [1.5, 2.0, 3.0, 5.0, 8.0, 13.0]
    keys = {"rope.scaling.attn_factor": math.sqrt(1 + math.log(1024 / original) / math.log(original))}
    tensors = {"rope_factors_short.weight": floats(short), "rope_factors_long.weight": floats(long)}
    flags = ("--context", context)
    check_family("phi4_mini", tmp_path / "m.gguf", keys, tensors, flags, original_max_position_embeddings=original)


def test_yarn(tmp_path):
    rope = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "rope_theta": 100.0}
    check_family("qwen2", tmp_path / "m.gguf", rope_parameters=rope)


def test_frequency_factors_and_the_old_linear_key(tmp_path):
    keys = {"rope.scaling.type": None, "rope.scaling.factor": None, "rope.scale_linear": 2.0}
    rope = {"rope_type": "linear", "factor": 6.0}
    check_family("llama", tmp_path / "m.gguf", keys, {"rope_freqs.weight": floats([3] * 8)}, rope_parameters=rope)


def stderr_of_a_load(path):
    return dunnock("bench", path, "-p", 1, "-n", 0, "-r", 1).stderr


def test_a_missing_base_is_not_guessed_in_silence(tmp_path):
    qwen = from_folder("qwen2", family_folder("qwen2"))
    assert "freq_base" not in stderr_of_a_load(qwen.write(tmp_path / "new.gguf"))
    old = qwen.changed({"rope.freq_base": None}).write(tmp_path / "old.gguf")
    assert "rope.freq_base is missing" in stderr_of_a_load(old)
    keys = {"rope.freq_base": None, "rope.global.freq_base": 1e6}
    gemma = from_folder("gemma3", family_folder("gemma3_text")).changed(keys)
    assert "rope.freq_base is missing" in refusal(gemma.write(tmp_path / "gemma.gguf"))


def test_the_name_of_a_template_is_not_taken_for_one(tmp_path):
    path = llama().changed({".tokenizer.chat_template": "chatglm4"}).write(tmp_path / "m.gguf")
    stderr = dunnock("run", path, "Hello", check=False).stderr
    assert "'chatglm4', a name and not a template" in stderr
    assert "no chat template" in stderr


def test_the_three_parts_of_memory_add_up(whole):
    report = dunnock_json("inspect", whole[0])
    assert 0 < report["tokenizer_bytes"] < report["activation_bytes"]
    assert report["memory_bytes"] == report["weight_bytes"] + report["cache_bytes"] + report["activation_bytes"]


def test_stated_pattern_of_local_layers(tmp_path):
    keys = {"attention.sliding_window_pattern": [False, True], "attention.head_count": [4, 4]}
    check_family("gemma2", tmp_path / "m.gguf", keys, layer_types=["full_attention", "sliding_attention"])


# ---- Types ----


@pytest.mark.parametrize(
    "kinds",
    [
        *((kind,) for kind in (Type.F16, Type.BF16, *SCALE_FIELDS)),
        (Type.F16, Type.Q4_K, Type.Q6_K, Type.BF16, Type.Q5_0),
    ],
    ids=lambda kinds: "+".join(kind.name for kind in kinds),
)
def test_type(kinds, tmp_path):
    model = with_types(wide(), *kinds)
    path = model.write(tmp_path / "m.gguf")
    expected = dequantized_logits(family_folder("llama", **WIDE), "llama", model.tensors, TOKENS)
    assert relative_error(logits(path, *EXACT, "--no-cache"), expected) < 1e-4
    assert mean_divergence(expected, logits(path)) < 0.01
    if kinds[-1] in SCALE_FIELDS:  # The reference back end quantizes no activation, so any change to a weight shows.
        assert relative_error(our_logits(path, GROUPS, "--device", "reference", "--kv", "f32"), expected) < 1e-4


def test_fused_matrices_are_cut_without_change(tmp_path):
    folder = family_folder("phi3", **WIDE)
    model = with_types(from_folder("phi3", folder), Type.Q5_K, Type.IQ4_XS, Type.Q3_K)
    actual = our_logits(model.write(tmp_path / "m.gguf"), GROUPS, "--device", "reference", "--kv", "f32")
    assert relative_error(actual, dequantized_logits(folder, "phi3", model.tensors, TOKENS)) < 1e-4


def test_weights_says_what_the_file_holds(tmp_path):
    mixed = with_types(wide(), Type.Q6_K, *[Type.Q4_K] * 6, Type.F16).write(tmp_path / "mixed.gguf")
    assert weights_of(mixed) == "Q4_K+Q6_K+f16"
    assert weights_of(mixed, "--weights", "q8") == "q8"


def test_float_file_is_quantized_as_its_folder_is(tmp_path):
    folder = family_folder("qwen2")
    path = from_folder("qwen2", folder).write(tmp_path / "m.gguf")
    assert weights_of(path) == "q8"
    assert np.array_equal(logits(path), logits(folder))


# ---- Commands ----


def test_text_commands_agree_with_the_folder(tmp_path):
    folder = family_folder("llama")
    path = split(llama(), tmp_path / "parts")[1]
    chat = ("Café 你好?", "--temperature", 0, "-n", 8, *EXACT)
    expected = dunnock_json("run", folder, *chat)
    dunnock("convert", path, "-o", tmp_path / "m.dnk", "--weights", "f32")
    for model in (path, tmp_path / "m.dnk"):
        reply = dunnock_json("run", model, *chat)
        assert all(reply[key] == expected[key] for key in ("prompt_tokens", "tokens", "text"))
    vocabulary = Model("llama", llama().keys, {}).write(tmp_path / "vocabulary.gguf")
    for model in (path, path.parent, vocabulary):
        assert dunnock("tokenize", model, stdin=CORPUS).stdout == dunnock("tokenize", folder, stdin=CORPUS).stdout
    assert "at most it can tokenize" in refusal(vocabulary)
    shutil.copy(vocabulary, path.parent)
    assert "2 GGUF models" in dunnock("tokenize", path.parent, check=False).stderr


def test_packed_copies_keep_the_values(whole, tmp_path):
    path, expected = whole
    dunnock("convert", path, "-o", tmp_path / "m.dnk")
    assert np.array_equal(logits(tmp_path / "m.dnk"), expected)
    assert np.array_equal(logits(tmp_path / "m.dnk", "--group", 64), expected)
    assert np.array_equal(logits(path, "--no-cache", "--group", 64), expected)
    assert weights_of(tmp_path / "m.dnk", "--weights", "q8") == "q8"
    assert "a file of the model" in dunnock("convert", path, "-o", path, check=False).stderr
    assert dunnock_json("inspect", path)["decoder"]["weights"] == weights_of(tmp_path / "m.dnk") == "Q4_0+q8"


def test_cache_is_named_after_the_file_and_follows_it(whole, tmp_path):
    blob = Path(shutil.copy(whole[0], tmp_path / "0123"))
    (tmp_path / "Named-Q4_0.gguf").symlink_to(blob)
    assert np.array_equal(logits(tmp_path / "Named-Q4_0.gguf"), whole[1])
    assert "Named-Q4_0-auto-" in dunnock("cache", "list").stdout
    with_types(llama(), Type.Q8_0, Type.Q4_0).write(blob)
    assert not np.array_equal(logits(tmp_path / "Named-Q4_0.gguf"), whole[1])


def test_export_has_the_weights_and_the_tokenizer(whole, tmp_path):
    dunnock("export", whole[0], "-o", tmp_path / "out", "--window", 16, "--context", 32)
    assert mean_divergence(whole[1], logits(tmp_path / "out")) < 0.002
    assert (
        dunnock("tokenize", tmp_path / "out", stdin=CORPUS).stdout == dunnock("tokenize", whole[0], stdin=CORPUS).stdout
    )


@pytest.mark.parametrize("offset", [0, 13, 4096])
def test_r48_inside_a_larger_file(whole, offset, tmp_path):
    data = whole[0].read_bytes()
    (tmp_path / "assets").write_bytes(b"\xff" * offset + data + b"\xff" * 99)
    opened = json.loads(run(driver("open_range"), tmp_path / "assets", offset, len(data), "cpu", "auto").stdout)
    expected = our_logits(whole[0], [[1, 2, 3, 4, 5]], "--device", "cpu")[-1]
    assert relative_error(np.array(opened["logits"]), expected) < 1e-5
    assert opened["tokenizer"]
    short = run(driver("open_range"), tmp_path / "assets", offset, len(data) - 1, "cpu", "auto", check=False)
    assert "past the end" in short.stderr


# ---- Finding the files ----


def test_folder_link_and_bare_name(whole, tmp_path):
    path, expected = whole
    shutil.copy(path, tmp_path / "sha256-0123")
    (tmp_path / "m.GGUF").symlink_to("sha256-0123")
    (tmp_path / "mmproj-F16.gguf").write_bytes(b"not the model")
    for model in (tmp_path, tmp_path / "sha256-0123"):
        assert np.array_equal(logits(model), expected)
    shutil.copy(path, tmp_path / "n.gguf")
    assert "2 GGUF models; give one of them: m.GGUF, n.gguf" in refusal(tmp_path)


def test_version_2_and_another_alignment(whole, tmp_path):
    path = with_types(llama(), Type.Q4_0, Type.Q8_0).write(tmp_path / "m.gguf", alignment=2)
    path.write_bytes(b"GGUF\2" + path.read_bytes()[5:])
    assert np.array_equal(logits(path), whole[1])


def split(model, folder, **options):
    folder.mkdir(exist_ok=True)
    model.write(folder / "m.gguf", **{"split_max_tensors": 8} | options)
    return sorted(folder.glob("*.gguf"))


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_part_opens_the_whole(whole, small_first_shard, tmp_path):
    parts = split(with_types(llama(), Type.Q4_0, Type.Q8_0), tmp_path, small_first_shard=small_first_shard)
    assert len(parts) == 3 + small_first_shard
    for path in (*parts, tmp_path):
        assert np.array_equal(logits(path), whole[1])


def test_repository_with_a_tag(whole, hub, tmp_path):
    parts = split(with_types(llama(), Type.Q4_0, Type.Q8_0), tmp_path / "parts")
    hub.publish({f"Q4_0/tiny-Q4_0{part.name[1:]}": part.read_bytes() for part in parts})
    assert np.array_equal(logits("org/model:q4_0"), whole[1])


def test_wrong_parts_are_named(tmp_path):
    first, second, third = split(llama(), tmp_path / "a")
    logits(first)
    shutil.copy(first, tmp_path / "alone.gguf")
    assert "part 1 of 3, so its name must end in -00001-of-00003.gguf" in refusal(tmp_path / "alone.gguf")
    shutil.copy(split(llama().changed(tensors={"output.weight": None}), tmp_path / "b")[2], third)
    assert f"{third}: this is a part of another model" in refusal(first)
    shutil.copy(second, third)
    assert f"{third}: this is part 2 of 3" in refusal(first)
    second.unlink()
    assert f"part 2 of the model is missing: cannot open {second}" in refusal(third)
    assert second.name in dunnock("bench", first, check=False).stderr  # Though a packed copy is in the cache.
    first.unlink()
    assert f"{first}: part 1 of 3 is missing" in refusal(third)


# ---- Refusals ----


def packed(kind, rows, depth):
    size, size_in_bytes = gguf.GGML_QUANT_SIZES[kind]
    return kind, np.zeros((rows, depth // size * size_in_bytes), np.uint8)


@pytest.mark.parametrize(
    ("keys", "tensors", "message"),
    [
        ({".general.architecture": "mamba"}, {}, "architecture 'mamba' is not supported; these are: llama, qwen2"),
        ({".general.type": "adapter"}, {}, "general.type is 'adapter'"),
        ({"expert_count": 8}, {}, "llama.expert_count is set; mixtures of experts"),
        ({"attention.causal": False}, {}, "attention.causal is false"),
        ({"logit_scale": 0.5}, {}, "logit_scale is not supported"),
        ({"rope.dimension_sections": [2, 3, 3, 0]}, {}, "rope.dimension_sections is not supported"),
        ({"rope.scaling.type": "novel"}, {}, "rope.scaling.type 'novel'"),
        ({"rope.dimension_count": 7}, {}, "rope.dimension_count is 7"),
        ({"rope.freq_base": math.nan}, {}, "rope.freq_base must be a number"),
        ({"attention.head_count_kv": [2, 1]}, {}, "attention.head_count_kv differs between layers"),
        ({"attention.value_length": 8}, {}, "attention.value_length differs"),
        ({"block_count": None}, {}, "block_count is missing"),
        ({"block_count": 1025}, {}, "block_count is 1025, over the limit of 1024"),
        ({"block_count": 1}, {}, "tensor 'blk.1."),
        ({"feed_forward_length": 96}, {}, "'blk.0.ffn_gate.weight' has the shape [128, 64]"),
        ({".general.alignment": 24}, {}, "general.alignment is 24"),
        ({}, {"blk.1.ffn_up.weight": packed(Type.IQ2_XS, 1, 256)}, "'blk.1.ffn_up.weight': the type IQ2_XS is not"),
        ({}, {"blk.1.ffn_up.weight": packed(Type.MXFP4, 1, 256)}, "the type MXFP4 is not supported"),
        ({}, {"output_norm.weight": None}, "'output_norm.weight' is missing"),
        ({}, {"token_embd_norm.weight": floats([1] * 64)}, "'token_embd_norm.weight' is not supported"),
        ({}, {"rope_freqs.weight": floats([0] * 8)}, "'rope_freqs.weight' holds a factor"),
    ],
)
def test_refused_by_name(keys, tensors, message, tmp_path):
    assert message in refusal(llama().changed(keys, tensors).write(tmp_path / "m.gguf"))


def test_scale_that_is_not_finite_is_refused(tmp_path):
    kind, blocks = packed(Type.Q4_0, 64, 64)
    blocks[5, :2] = np.array([np.inf], np.float16).view(np.uint8)
    path = llama().changed(tensors={"blk.0.attn_q.weight": (kind, blocks)}).write(tmp_path / "m.gguf")
    assert "blk.0.attn_q.weight" in refusal(path)


def text(value):
    return struct.pack("<Q", len(value)) + value


def raw(values=(), tensors=(), counts=None, version=3):
    """A llama file with these entries, as bytes, and 256 bytes of data."""
    values = [text(b"general.architecture") + struct.pack("<I", 8) + text(b"llama"), *values]
    header = struct.pack("<4sIQQ", b"GGUF", version, *(counts or (len(tensors), len(values))))
    return header + b"".join([*values, *tensors]) + bytes(256)


def entry(name, dims, kind=0, offset=0):
    return text(name) + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims, kind, offset)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"ggjt" + bytes(64), "does not start with 'GGUF'"),
        (raw(version=1), "GGUF version 1 is not supported"),
        (raw(version=4), "GGUF version 4 is not supported"),
        (raw(version=3 << 24), "big-endian"),
        (raw(), "no tensors"),
        (raw(counts=(0, 1 << 16)), "ends within its header"),
        (raw(counts=(0, (1 << 16) + 1)), "65537 keys are over the limit of 65536"),
        (raw(counts=(1 << 20, 1)), "ends within its header"),
        (raw(counts=((1 << 20) + 1, 1)), "tensors are over the limit of 1048576"),
        (raw([text(b"k") + struct.pack("<IQ", 8, 64 << 20)]), "key 'k': the file ends within"),
        (raw([text(b"k") + struct.pack("<IQ", 8, (64 << 20) + 1)]), "string are over the limit of 67108864"),
        (raw([text(b"k") + struct.pack("<IIQ", 9, 12, 1 << 24)]), "key 'k': the file ends within"),
        (raw([text(b"k") + struct.pack("<IIQ", 9, 12, (1 << 24) + 1)]), "array are over the limit of 16777216"),
        (raw([text(b"k") + struct.pack("<IIQ", 9, 9, 1)]), "arrays of arrays"),
        (raw([text(b"k") + struct.pack("<I", 13)]), "unknown type 13"),
        (raw([text(b"k") + struct.pack("<IB", 0, 1)] * 2), "'k' appears twice"),
        (raw(tensors=[entry(b"t", [1] * 5)]), "rank is 5"),
        (raw(tensors=[entry(b"t", [1], kind=999)]), "number 999, is unknown"),
        (raw(tensors=[entry(b"t", [1], offset=4)]), "not a multiple of the alignment"),
        (raw(tensors=[entry(b"t", [1], offset=2**64 - 32)]), "'t': it ends past the end"),
        (raw(tensors=[entry(b"t", [1 << 32, 1 << 32])]), "its size overflows"),
        (raw(tensors=[entry(b"t", [0, 1 << 62])]), "'t': it"),
        (raw(tensors=[entry(b"t", [48, 1], kind=2)]), "not whole Q4_0 blocks"),
        (raw(tensors=[entry(b"t", [32], kind=2)]), "only matrices may be quantized"),
        (raw(tensors=[entry(b"t" * 127, [1] * 5)]), "its rank is 5"),
        (raw(tensors=[entry(b"t" * 128, [1])]), "at most 127 bytes"),
        (raw(tensors=[entry(b"t", [9]), entry(b"u", [1], offset=32)]), "'t' and 'u' overlap"),
        (raw(tensors=[entry(b"t", [1]), entry(b"t", [1], offset=32)]), "two tensors named 't'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed(data, message, tmp_path):
    (tmp_path / "m.gguf").write_bytes(data)
    assert message in refusal(tmp_path / "m.gguf")


def test_truncated_anywhere(whole, tmp_path):
    data = whole[0].read_bytes()
    for size in (4, 23, 100, 3000, gguf.GGUFReader(whole[0]).data_offset - 40, len(data) // 2, len(data) - 1):
        (tmp_path / "m.gguf").write_bytes(data[:size])
        assert "may be incomplete" in refusal(tmp_path / "m.gguf")


@pytest.mark.parametrize("count", [30, pytest.param(1500, marks=pytest.mark.slow)])
def test_damaged_header_runs_or_is_refused(count, tmp_path):
    no_text = {key: None for key in llama().keys if key.startswith(".")}
    path = with_types(llama(), Type.Q4_1).changed(no_text).write(tmp_path / "m.gguf")
    data, header, generator = path.read_bytes(), gguf.GGUFReader(path).data_offset, random.Random(count)
    for _ in range(count):
        damaged = bytearray(data)
        damaged[generator.randrange(header)] = generator.choice([0, 1, 2, 0x7F, 0xFF, generator.randrange(256)])
        path.write_bytes(damaged)
        done = dunnock("logits", path, "--tokens", "1,2", "-o", tmp_path / "l.npy", "--no-cache", check=False)
        assert done.returncode == 0 or (done.returncode == 1 and "m.gguf" in done.stderr), done.stderr
