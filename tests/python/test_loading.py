"""Files as users have them: damaged, inconsistent or merely unusual. Also the cache and conversion."""

import codecs
import json
import os
import re
import resource
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from harness import BUILD, dunnock, dunnock_json
from tiny_models import copy_model, our_logits, seeded_tokens, tiny_model

GROUPS = [seeded_tokens(9)]
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
QUERY = "model.layers.1.self_attn.q_proj"
ONE_STEP = ("-p", 1, "-n", 0, "-r", 1)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 269060552\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "dunnock" / "models"


@pytest.fixture
def folder(tmp_path):
    return copy_model(tiny_model(), tmp_path / "model")


@pytest.fixture
def sharded(tmp_path):
    return copy_model(tiny_model(sharded=True), tmp_path / "sharded")


def expect_error(done, *words):
    """The program failed with one line, which has all the words."""
    assert done.returncode == 1, done.stderr
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for word in words:
        assert str(word) in done.stderr


def open_model(model, *flags, check=True):
    return dunnock("bench", model, *ONE_STEP, "--json", *flags, check=check)


def expect_refusal(model, *words):
    expect_error(open_model(model, check=False), *words)


def expect_usual_logits(model, *flags):
    assert np.array_equal(our_logits(model, GROUPS, *flags), our_logits(tiny_model(), GROUPS, "--no-cache"))


def edit_tensors(folder, changes):
    """Replaces, adds or, for None, drops tensors."""
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / WEIGHTS).items()} | changes
    save_file({name: tensor for name, tensor in tensors.items() if tensor is not None}, folder / WEIGHTS)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def convert(model, output, *flags):
    dunnock("convert", model, "-o", output, *flags)
    return output


# ---- Missing and damaged files ----


@pytest.mark.parametrize("name", ["config.json", WEIGHTS])
def test_missing_file(folder, name):
    (folder / name).unlink()
    expect_refusal(folder, name)


@pytest.mark.parametrize("name", ["config.json", WEIGHTS])
@pytest.mark.parametrize(
    ("content", "words"), [(b"", "empty"), (LFS_POINTER, "Git LFS"), (b"<!DOCTYPE html><html></html>", "HTML")]
)
def test_placeholder_for_a_file(folder, name, content, words):
    (folder / name).write_bytes(content)
    expect_refusal(folder, name, words)


def test_pipe_for_a_file(folder):
    (folder / WEIGHTS).unlink()
    os.mkfifo(folder / WEIGHTS)
    expect_refusal(folder, WEIGHTS, "not a regular file")


def test_cut_files(folder, tmp_path, cache):
    packed = convert(folder, tmp_path / "packed.dnk")
    for model, path in [(packed, packed), (folder, folder / WEIGHTS)]:
        whole = path.read_bytes()
        body = 8 + struct.unpack_from("<Q", whole)[0]
        for size in (1, 8, 9, body - 1, body, len(whole) // 2, len(whole) - 1):
            path.write_bytes(whole[:size])
            expect_refusal(model, path.name, "incomplete")
    (folder / "config.json").write_text((folder / "config.json").read_text()[:100])
    expect_refusal(folder, "config.json", "line")
    assert not list(cache.glob("*"))


@pytest.mark.parametrize(("name", "words"), [("m.gguf", "GGUF"), ("m.txt", "safetensors folder")])
def test_other_kinds_of_file(tmp_path, name, words):
    (tmp_path / name).write_bytes(b"text" * 100)
    expect_refusal(tmp_path / name, name, words)


def test_pickled_weights(folder):
    (folder / WEIGHTS).rename(folder / "pytorch_model.bin")
    expect_refusal(folder, "PyTorch", "safetensors")


def test_missing_shard(sharded):
    shard = sorted(sharded.glob("*.safetensors"))[2]
    shard.unlink()
    expect_refusal(sharded, shard.name)


def test_tensor_in_two_shards(sharded):
    first, second, *_ = sorted(sharded.glob("*.safetensors"))
    second.write_bytes(first.read_bytes())
    expect_refusal(sharded, "another of the model's files")


@pytest.mark.parametrize("name", ["../model/" + WEIGHTS, "absolute", "link"])
def test_shard_outside_the_folder(sharded, folder, name):
    (sharded / "link").symlink_to(folder / WEIGHTS)
    edit_json(sharded / INDEX, weight_map={"lm_head.weight": str(folder / WEIGHTS) if name == "absolute" else name})
    expect_refusal(sharded, INDEX, "the model's folder")


# ---- Configurations and tensors ----


@pytest.mark.parametrize(
    ("family", "settings", "words"),
    [
        ("llama", {"model_type": "mamba", "architectures": ["MambaForCausalLM"]}, ["MambaForCausalLM", "Qwen3"]),
        ("llama", {"architectures": ["LlamaForSequenceClassification"]}, ["LlamaForSequenceClassification"]),
        ("llama", {"model_type": None, "architectures": None}, ["model_type"]),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, ["quantization_config", "awq"]),
        ("llama", {"rope_scaling": {"type": "su"}}, ["'su' is not supported"]),
        ("llama", {"rope_parameters": {"rope_type": "longrope"}}, ["short_factor"]),
        ("llama", {"rope_parameters": {"rope_type": "llama3", "factor": 8}}, ["low_freq_factor"]),
        ("llama", {"rope_parameters": {"rope_type": "yarn", "factor": 0}}, ["RoPE"]),
        ("llama", {"rope_parameters": {"rope_theta": 0}}, ["rope_theta"]),
        ("llama", {"rope_parameters": {"full_attention": {"rope_theta": 5}}}, ["rope_parameters"]),
        ("llama", {"partial_rotary_factor": 0.5}, ["partial_rotary_factor"]),
        ("llama", {"hidden_act": "relu2"}, ["hidden_act", "relu2"]),
        ("llama", {"is_causal": False}, ["is_causal"]),
        ("llama", {"per_layer_config": {"1": {"rms_norm_eps": 1.0}}}, ["per_layer_config"]),
        ("llama", {"sliding_window": 255}, ["sliding_window", 255]),
        ("qwen2", {"layer_types": ["full_attention", "sliding_attention"]}, ["layer 1", "sliding_window"]),
        ("qwen3", {"layer_types": ["full_attention", "linear_attention"]}, ["linear_attention"]),
        ("qwen3", {"layer_types": ["full_attention"]}, ["layer_types", "num_hidden_layers"]),
        ("llama", {"num_attention_heads": 0}, ["num_attention_heads"]),
        ("llama", {"num_key_value_heads": 3}, ["num_key_value_heads"]),
        ("llama", {"head_dim": 15}, ["head_dim", "even"]),
        ("llama", {"hidden_size": "64"}, ["hidden_size", "a number"]),
        ("llama", {"hidden_size": 64.5}, ["hidden_size", "whole"]),
        ("llama", {"rms_norm_eps": -1}, ["rms_norm_eps", "negative"]),
        ("llama", {"tie_word_embeddings": "yes"}, ["tie_word_embeddings", "true or false"]),
        ("llama", {"vocab_size": 385}, ["embed_tokens", "[384, 64]", "[385, 64]"]),
        ("llama", {"num_hidden_layers": 3}, ["model.layers.2.", "missing"]),
        ("llama", {"num_hidden_layers": 1}, ["model.layers.1.", "1-layer"]),
        ("llama", {"attention_bias": True}, ["q_proj.bias", "missing"]),
        ("qwen2", {"model_type": "llama", "architectures": None}, ["_proj.bias", "no place"]),
        ("qwen3", {"model_type": "llama", "architectures": None}, ["_norm.weight", "no place"]),
    ],
    ids=str,
)
def test_refused_configuration(family, settings, words, tmp_path):
    expect_refusal(copy_model(tiny_model(family), tmp_path / "m", **settings), *words)


@pytest.mark.parametrize(
    ("key", "limit"),
    [
        ("num_hidden_layers", 1024),
        ("hidden_size", 2**17),
        ("intermediate_size", 2**19),
        ("num_attention_heads", 1024),
        ("head_dim", 1024),
        ("vocab_size", 2**21),
        ("max_position_embeddings", 2**24),
    ],
)
def test_limits(folder, key, limit):
    edit_json(folder / "config.json", **{key: limit + 1})
    expect_refusal(folder, key, f"limit of {limit}")
    edit_json(folder / "config.json", **{key: limit})
    if key == "max_position_embeddings":
        expect_usual_logits(folder)
    else:
        expect_refusal(folder, "the configuration calls for")


def test_context_above_the_limit_is_refused_before_packing(folder, cache):
    message = open_model(folder, "--context", 257, check=False).stderr
    assert "257" in message and "256" in message
    assert not list(cache.glob("*"))
    assert json.loads(open_model(folder, "--context", 256).stdout)["context"] == 256
    assert open_model(folder, "--context", 257, check=False).stderr == message


def with_one(value, shape=(64, 64)):
    tensor = torch.zeros(shape)
    tensor.view(-1)[-2] = value
    return tensor


@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        ("lm_head.weight", None, "missing"),
        (f"{QUERY}.weight", torch.zeros(64 * 64), "[4096]"),
        (f"{QUERY}.weight", torch.zeros(64, 64, dtype=torch.int8), "I8"),
        (f"{QUERY}.weight", torch.zeros(64, 64, dtype=torch.float8_e4m3fn), "F8_E4M3"),
        (f"{QUERY}.weight", with_one(float("nan")), "not finite, at [63, 62]"),
        (f"{QUERY}.weight", with_one(1e30), "too large for q8"),
        ("model.norm.weight", with_one(float("inf"), (64,)), "not finite"),
        (f"{QUERY}.bias", torch.zeros(64), "no place"),
        ("lm_head.bias", torch.zeros(384), "no place"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_tensor(folder, name, tensor, words, cache):
    edit_tensors(folder, {name: tensor})
    expect_refusal(folder, name, words)
    assert not list(cache.glob("*"))


def test_harmless_extra_tensors(folder):
    edit_tensors(folder, {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(8)})
    assert "note" not in open_model(folder).stderr
    edit_tensors(folder, {"v_head.summary.weight": torch.ones(1, 64)})
    expect_usual_logits(folder)
    assert "left out" in open_model(folder).stderr


# ---- Unusual but good files ----


def test_files_saved_by_an_editor_in_an_awkward_folder(sharded, tmp_path):
    for name in ("config.json", INDEX):
        reordered = dict(reversed(json.loads((sharded / name).read_text()).items()))
        (sharded / name).write_bytes(codecs.BOM_UTF8 + json.dumps(reordered, indent=1).replace("\n", "\r\n").encode())
    expect_usual_logits(sharded.rename(tmp_path / ("my %s 模型 " + "长" * 60)))


def test_unaligned_tensors(folder):
    whole = (folder / WEIGHTS).read_bytes()
    length = struct.unpack_from("<Q", whole)[0]
    (folder / WEIGHTS).write_bytes(struct.pack("<Q", length + 1) + whole[8 : 8 + length] + b" " + whole[8 + length :])
    expect_usual_logits(folder)


def test_path_of_a_weights_file(folder, sharded, monkeypatch):
    expect_usual_logits(sorted(sharded.glob("*.safetensors"))[1])
    (folder / WEIGHTS).rename(folder / "chosen.safetensors")
    (folder / WEIGHTS).write_bytes((tiny_model(seed=1) / WEIGHTS).read_bytes())
    monkeypatch.chdir(folder)
    expect_usual_logits("chosen.safetensors")


def test_hub_snapshot(sharded, tmp_path, cache):
    repository = tmp_path / "hub" / "models--some-org--Tiny-1.5M"
    snapshot = repository / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    for file in sharded.rename(repository / "blobs").iterdir():
        (snapshot / file.name).symlink_to(f"../../blobs/{file.name}")
    expect_usual_logits(snapshot, "--weights", "q8")
    (entry,) = cache.iterdir()
    assert re.fullmatch(r"Tiny-1\.5M-q8-[0-9a-f]{16}\.dnk", entry.name)


# ---- Tokenizers ----


def expect_no_text(model, *words):
    open_model(model)
    expect_error(dunnock("run", model, "Hello", "-n", 1, check=False), *words)


def test_tokenize_takes_the_paths_that_run_does(folder, sharded, tmp_path, monkeypatch):
    expected = dunnock("tokenize", folder, stdin="Hello").stdout
    monkeypatch.chdir(folder)
    for path in (WEIGHTS, sorted(sharded.glob("*.safetensors"))[1], convert(folder, tmp_path / "no extension")):
        assert dunnock("tokenize", path, stdin="Hello").stdout == expected
    (folder / "m.gguf").write_bytes(b"GGUF" * 100)
    expect_error(dunnock("tokenize", "m.gguf", check=False), "GGUF")
    expect_error(dunnock("tokenize", "tokenizer.json", check=False), "give the folder")


def test_model_without_a_tokenizer():
    expect_no_text(tiny_model(tokenizer=False), "no tokenizer")


def test_reason_for_an_unreadable_tokenizer_is_kept(folder, tmp_path):
    (folder / "tokenizer.json").write_bytes(LFS_POINTER)
    first = convert(folder, tmp_path / "first.dnk", "--weights", "f32")
    for model in (folder, first, convert(first, tmp_path / "second.dnk", "--weights", "f16")):
        expect_no_text(model, "tokenizer.json", "Git LFS")


def test_tokenizer_larger_than_the_model():
    expect_no_text(tiny_model(vocab_size=300), 384, 300)


def test_special_token_beyond_the_model(folder):
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    edit_json(folder / "tokenizer.json", added_tokens=[*added, added[0] | {"id": 384, "content": "<pad>"}])
    assert "385 ids" in dunnock("run", folder, "Hello", "-n", 1).stderr
    edit_json(folder / "generation_config.json", eos_token_id=[2, 384])
    expect_no_text(folder, "EOS id 384")


# ---- The cache ----


def identities(cache):
    return {path.name: path.stat().st_ino for path in cache.iterdir()}


def test_cache_is_reused_unless_something_that_matters_changes(folder, cache):
    open_model(folder, "--weights", "q4")
    first = identities(cache)
    open_model(f"{folder}/.", "--weights", "q4", "--threads", 1, "--kv", "f32", "--device", "reference")
    open_model(folder, "--weights", "f16", "--no-cache")
    assert len(first) == 1 and identities(cache) == first

    open_model(folder, "--weights", "q4", "--group", 16)
    open_model(folder, "--weights", "e0m4")
    assert len(identities(cache)) == 3


def test_cache_follows_the_source(folder):
    before = our_logits(folder, GROUPS)
    stamp = (folder / WEIGHTS).stat()
    (folder / WEIGHTS).write_bytes((tiny_model(seed=1) / WEIGHTS).read_bytes())
    os.utime(folder / WEIGHTS, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    after = our_logits(folder, GROUPS)
    assert np.array_equal(after, our_logits(tiny_model(seed=1), GROUPS)) and not np.array_equal(before, after)

    (folder / "chat_template.jinja").write_text("a")
    assert dunnock_json("run", folder, "Hello", "-n", 1)["prompt_tokens"] == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[:-1],
        lambda whole: bytes(len(whole)),
        lambda whole: whole.replace(b'"context_limit":256', b'"context_limit":255'),
        lambda whole: whole.replace(b"<|im_start|>", b"<|im_START|>"),
    ],
    ids=["empty", "cut", "zeros", "graph", "tokenizer"],
)
def test_damaged_cached_file_is_rebuilt(folder, cache, damage):
    open_model(folder)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert "rebuilt" in open_model(folder).stderr
    assert entry.read_bytes() == whole
    assert "rebuilt" not in open_model(folder).stderr


def test_cache_that_cannot_be_made(folder, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert "in memory" in open_model(folder).stderr
    expect_usual_logits(folder)


def run_with_full_disk(*args):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = [str(word) for word in (BUILD / "dunnock", *args)]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, check=False)


def test_full_disk_while_caching(folder, cache):
    done = run_with_full_disk("run", folder, "Hello", "-n", 8, "--temperature", 0)
    assert done.returncode == 0 and "in memory" in done.stderr
    assert not list(cache.iterdir())
    assert done.stdout.split() == dunnock("run", folder, "Hello", "-n", 8, "--temperature", 0).stdout.split()


def test_processes_fill_the_cache_at_once(folder, cache, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert not any("note" in done.stderr for done in pool.map(open_model, [folder] * 4))
    (entry,) = cache.iterdir()
    assert entry.read_bytes() == convert(folder, tmp_path / "packed.dnk").read_bytes()


# ---- Conversion ----


def test_every_section_is_aligned(tmp_path):
    whole = convert(tiny_model(hidden_size=72), tmp_path / "packed.dnk", "--weights", "q4").read_bytes()
    length = struct.unpack_from("<Q", whole)[0]
    header = json.loads(whole[8 : 8 + length])
    assert header.pop("__metadata__")["dunnock.version"] == "1"
    assert {"graph", "text.vocabulary", "text.chat", "weight.0"} <= header.keys()
    assert all((8 + length + entry["data_offsets"][0]) % 64 == 0 for entry in header.values())


@pytest.mark.parametrize("weights", ["f32", "q4"])
def test_converted_file_stands_alone_and_is_reproducible(folder, sharded, tmp_path, cache, weights):
    packed = convert(folder, tmp_path / "no extension", "--weights", weights, "--threads", 1)
    again = convert(sharded, tmp_path / "again.dnk", "--weights", weights, "--threads", 3)
    assert packed.read_bytes() == again.read_bytes() == convert(packed, tmp_path / "copy.dnk").read_bytes()

    chat = ("Hello", "-n", 8, "--temperature", 0)
    reply = dunnock_json("run", packed, *chat)
    assert reply["weights"] == weights and not cache.exists()
    assert reply["tokens"] == dunnock_json("run", folder, *chat, "--weights", weights)["tokens"]


def test_repacking(folder, tmp_path):
    exact = convert(folder, tmp_path / "exact.dnk", "--weights", "f32")
    direct = convert(folder, tmp_path / "direct.dnk", "--weights", "q4", "--group", 16)
    assert convert(exact, tmp_path / "via.dnk", "--weights", "q4", "--group", 16).read_bytes() == direct.read_bytes()
    assert "note" not in open_model(exact, "--weights", "q4").stderr + open_model(direct, "--weights", "q4").stderr
    for flags in [("--weights", "e0m4"), ("--weights", "e0m4"), ("--group", 32, "--no-cache")]:
        assert "quantized twice" in open_model(direct, *flags).stderr


def test_conversion_never_replaces_its_source(folder, tmp_path):
    packed = convert(folder, tmp_path / "packed.dnk", "--weights", "f32")
    for model, output in [(packed, f"{tmp_path}/./packed.dnk"), (folder, folder / WEIGHTS)]:
        before = (tmp_path / output).read_bytes()
        done = dunnock("convert", model, "-o", output, "--weights", "q4", check=False)
        assert done.returncode != 0 and "being converted" in done.stderr
        assert (tmp_path / output).read_bytes() == before


@pytest.fixture
def old_output(tmp_path):
    output = tmp_path / "out" / "model.dnk"
    output.parent.mkdir()
    output.write_bytes(b"old")
    return output


def test_full_disk_while_converting(folder, old_output):
    expect_error(run_with_full_disk("convert", folder, "-o", old_output), old_output, "too large")
    assert list(old_output.parent.iterdir()) == [old_output] and old_output.read_bytes() == b"old"
