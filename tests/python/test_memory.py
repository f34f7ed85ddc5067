"""Memory that is known in advance, and models that lie inside other files."""

import functools
import json
import re
import resource
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import opencl
from harness import BUILD, driver, dunnock, dunnock_json, hub_model, run, sanitizers
from onnx_decoders import Decoder, write_decoder
from seeded_files import llama_shapes, write_llama

MB = 1_000_000
unsanitized = pytest.mark.skipif(
    bool(sanitizers()),
    reason="a sanitizer takes memory and address space of its own",
)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "dunnock" / "models"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It takes 131,072 tokens, at 4 KiB each in f16, or in q8 as 32 heads of 64 codes and a scale."""
    return write_llama(tmp_path_factory.mktemp("llama"), layers=8, hidden=128, feed_forward=128, vocabulary=320)


@pytest.fixture(scope="module")
def packed(folder):
    dunnock("convert", folder, "-o", folder / "model.dnk")
    return folder / "model.dnk"


# ---- By descriptor ----


def logits_by_path(model, tmp_path, *flags):
    dunnock("logits", model, "--tokens", "1,2,3,4,5", "-o", tmp_path / "logits.npy", "--device", "cpu", *flags)
    return np.load(tmp_path / "logits.npy")[-1]


def embed(model, offset, tmp_path):
    """The arguments that name the model inside a larger file."""
    archive = tmp_path / f"archive-{offset}"
    archive.write_bytes(b"\xa5" * offset + model.read_bytes() + b"\x5a" * 100)
    return archive, offset, model.stat().st_size


def open_range(where, *cache, device="cpu", weights="auto"):
    return json.loads(run(driver("open_range"), *where, device, weights, *cache).stdout)


def expect_same(result, expected):
    np.testing.assert_allclose(result["logits"], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("offset", [0, 4, 13, 64, 4096, 65536 + 192])
def test_packed_model_at_any_offset(packed, offset, tmp_path, cache):
    expected, where = logits_by_path(packed, tmp_path), embed(packed, offset, tmp_path)
    for folders, place in (((), "memory"), ((cache,), "the cache")):
        result = open_range(where, *folders)
        expect_same(result, expected)
        assert result["tokenizer"]
        copied = f"the model runs from a copy in {place}, because its offset, {offset}, is not aligned to 64 bytes\n"
        assert result["notes"] == (copied if offset % 64 else "")
    assert [file.read_bytes() == packed.read_bytes() for file in cache.glob("*")] == [True] * (offset % 64 != 0)


def test_misaligned_model_is_requantized_from_its_own_weights(packed, tmp_path):
    result = open_range(embed(packed, 13, tmp_path), weights="q4")
    expect_same(result, logits_by_path(packed, tmp_path, "--weights", "q4"))


def test_cache_tells_the_ranges_of_one_file_apart(tmp_path, cache):
    sources = []
    for scale in (0.35, 3):
        (tmp_path / str(scale)).mkdir()
        sources.append(write_decoder(tmp_path / str(scale), Decoder(scale=scale)) / "model.onnx")
    sizes = [source.stat().st_size for source in sources]
    archive = tmp_path / "archive"
    archive.write_bytes(b"odd" + b"".join(source.read_bytes() for source in sources))
    expected = [logits_by_path(source, tmp_path, "--no-cache") for source in sources]
    assert abs(expected[0] - expected[1]).max() > 0.01
    files = []
    for _ in range(2):
        expect_same(open_range((archive, 3, sizes[0]), cache), expected[0])
        expect_same(open_range((archive, 3 + sizes[0], sizes[1]), cache), expected[1])
        files.append({file: file.stat().st_ino for file in cache.iterdir()})
    assert len(files[0]) == 2 and files[0] == files[1]


def test_external_data_is_refused_by_name(tmp_path):
    import onnx

    model = onnx.load(write_decoder(tmp_path, Decoder()) / "model.onnx")
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, location="weights.bin")
    done = run(driver("open_range"), *embed(tmp_path / "split.onnx", 0, tmp_path), "cpu", "auto", check=False)
    assert done.returncode == 1 and "external file 'weights.bin'" in done.stderr


@pytest.mark.slow
def test_range_runs_on_the_npu(tmp_path, cache):
    dunnock("convert", write_llama(tmp_path / "one", 1, 64, 64, 64), "-o", tmp_path / "one.dnk")
    result = open_range(embed(tmp_path / "one.dnk", 13, tmp_path), cache, device="npu")
    np.testing.assert_allclose(result["logits"], logits_by_path(tmp_path / "one.dnk", tmp_path), atol=0.1)
    assert result["tokenizer"] and result["context"] == result["predicted_context"] == 2048


# ---- Predictions ----


def test_inspect_shows_what_the_api_predicts(folder, packed, tmp_path):
    reports = [dunnock_json("inspect", model, "--device", "cpu") for model in (folder, packed)]
    result = open_range(embed(packed, 0, tmp_path))
    for report in reports:
        parts = [report[f"{part}_bytes"] for part in ("weight", "cache", "activation")]
        assert 0 < report["tokenizer_bytes"] < report["activation_bytes"]
        assert report["memory_bytes"] == sum(parts) == result["peak_bytes"] and min(parts) > 0
        assert report["decoder"]["context"] == result["context"] == result["predicted_context"] == 8192
        assert (report["cache_bytes_per_token"], report["fits"], report["lower_bound"]) == (32 * (64 + 4), True, False)


@pytest.mark.parametrize("device", ["cpu", "reference", "gpu", "npu"])
def test_every_device_predicts_without_packing(folder, cache, device):
    env = opencl.environment("pocl") if device == "gpu" else {}
    report = dunnock_json("inspect", folder, "--device", device, "--kv", "f16", "--context", 1024, env=env)
    assert report["cache_bytes"] == 1024 * 4096 and report["lower_bound"] == (device in ("gpu", "npu"))
    assert report["memory_bytes"] > report["cache_bytes"] + report["weight_bytes"] and not cache.exists()


def test_a_ring_stops_growing(folder, tmp_path):
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "mistral", "sliding_window": 192}
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_key_value_heads": 2}))
    (tmp_path / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes())
    report = dunnock_json("inspect", tmp_path, "--device", "cpu", "--chunk", 64, "--kv", "f16")
    assert report["cache_bytes"] == (192 + 64 + 64) * 4096  # The window, the chunk and a page to spare.


# ---- Limits ----


def test_default_context_is_the_largest_within_the_limit(folder, tmp_path):
    context = dunnock_json("inspect", folder, "--memory", "25MB")["decoder"]["context"]
    peaks = [dunnock_json("inspect", folder, "--context", size)["memory_bytes"] for size in (context, context + 64)]
    assert peaks[0] <= 25 * MB < peaks[1]
    done = dunnock("logits", folder, "--tokens", 1, "-o", tmp_path / "logits.npy", "--memory", "0.025G")
    assert f"the context is {context} tokens, since 8192 would need" in done.stderr and "25.0 MB" in done.stderr


def test_a_tokenizer_whose_reading_is_over_the_limit_gets_a_note_until_it_is_cached(folder, tmp_path):
    model, words = shutil.copytree(folder, tmp_path / "model"), "reading tokenizer.json takes up to 40"
    (model / "tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes().ljust(2 * MB))
    flags = (model, "--device", "cpu", "--context", 64, "--memory")
    load = ("logits", "--tokens", 1, "-o", tmp_path / "logits.npy", *flags, "30MB")
    assert dunnock_json("inspect", *flags, "50MB")["memory_note"] is None
    report = dunnock_json("inspect", *flags, "30MB")
    assert report["fits"] and words in report["memory_note"]
    assert report["memory_note"] in dunnock(*load).stderr
    assert dunnock(*load).stderr == ""


@pytest.mark.parametrize("flags", [("--memory", "2MB"), ("--memory", "100MB", "--context", 100000)])
def test_load_over_the_limit_is_refused_before_packing(folder, cache, flags, tmp_path):
    report = dunnock_json("inspect", folder, *flags)
    done = dunnock("logits", folder, "--tokens", 1, "-o", tmp_path / "logits.npy", *flags, check=False)
    assert done.returncode == 1 and not report["fits"] and report["memory_note"] in done.stderr
    need, room = (float(number) * MB for number in re.findall(r"([\d.]+) MB", done.stderr))
    assert need == pytest.approx(report["memory_bytes"], rel=0.01) and room == report["available_bytes"]
    assert not cache.exists()


@pytest.mark.parametrize(("text", "size"), [("30000000b", 30 * MB), ("32 MiB", 2**25), ("40000k", 40 * MB)])
def test_units_of_a_limit(packed, text, size):
    assert dunnock_json("inspect", packed, "--memory", text)["available_bytes"] == size


@pytest.mark.parametrize("text", ["4000", "0MB", "-1GB", "1e3MB", "1,5GB", "GB", "2TB", "1GiBs", "9" * 30 + "GB"])
def test_bad_limit_is_a_wrong_call(packed, text):
    done = dunnock("inspect", packed, f"--memory={text}", check=False)
    assert done.returncode == 2 and text in done.stderr


def within_addresses(limit, *words):
    return subprocess.run(
        [str(word) for word in (BUILD / "dunnock", *words, "--threads", 2)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)),
        capture_output=True,
        text=True,
        check=False,
    )


@unsanitized
def test_limit_on_address_space(packed, tmp_path):
    report = json.loads(within_addresses(1000 * MB, "inspect", packed, "--json").stdout)
    taken = 1000 * MB - report["available_bytes"]
    words = ("logits", packed, "--tokens", "1,2", "-o", tmp_path / "logits.npy")
    done = within_addresses(taken + 30 * MB, *words)
    assert done.returncode == 0 and "the context is" in done.stderr and "address space" in done.stderr
    done = within_addresses(taken + 5 * MB, *words)
    assert done.returncode == 1 and re.search(r"needs [\d.]+ MB .* only [\d.]+ MB .*address space", done.stderr)
    with (tmp_path / "large.dnk").open("wb") as file:
        file.truncate(2000 * MB)
    done = within_addresses(taken + 30 * MB, "bench", tmp_path / "large.dnk")
    assert done.returncode == 1 and re.search(r"needs 2.00 GB .* only [\d.]+ MB", done.stderr)


@unsanitized
def test_a_copy_of_the_weights_needs_room_beside_their_mapping(packed):
    mapped, copied = (
        json.loads(within_addresses(1000 * MB, "inspect", packed, "--json", *flags).stdout)
        for flags in ((), ("--no-mmap",))
    )
    assert mapped["memory_bytes"] == copied["memory_bytes"]
    assert mapped["available_bytes"] - copied["available_bytes"] == pytest.approx(packed.stat().st_size, rel=0.3)


# ---- Measured peaks ----


def conversion_peak(source, target):
    """getrusage would count this process too, so the peak is read as the child runs."""
    peak = 0
    with subprocess.Popen([BUILD / "dunnock", "convert", source, "-o", target, "--threads", "2"]) as process:
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = 1024 * int(found[1]) if found else peak
            time.sleep(0.002)
    assert process.returncode == 0 and peak > 0
    return peak


def write_gguf(folder, layers, hidden, feed_forward, vocabulary):
    import gguf

    folder.mkdir(exist_ok=True)
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    writer.add_block_count(layers)
    writer.add_context_length(256)
    writer.add_embedding_length(hidden)
    writer.add_feed_forward_length(feed_forward)
    writer.add_head_count(hidden // 64)
    writer.add_layer_norm_rms_eps(1e-5)
    names, kind = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers), gguf.GGMLQuantizationType.Q8_0
    blocks = functools.cache(lambda *shape: gguf.quantize(np.random.default_rng(1).normal(0, 0.05, shape), kind))
    for name, shape in llama_shapes(layers, hidden, feed_forward, vocabulary).items():
        data, raw = (blocks(*shape), kind) if len(shape) == 2 else (np.ones(shape, np.float32), None)
        writer.add_tensor(f"{names.get_name(name)}.weight", data, raw_dtype=raw)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "model.gguf"


@unsanitized
@pytest.mark.slow
@pytest.mark.parametrize("write", [write_llama, write_gguf])
def test_conversion_memory_does_not_grow_with_the_layers(write, tmp_path):
    """The deeper model has 120 million more weights. Only its graph may show."""
    peaks = []
    for layers in (4, 20):
        source = write(tmp_path / "model", layers, hidden=1024, feed_forward=1024, vocabulary=1024)
        peaks.append(conversion_peak(source, tmp_path / "model.dnk"))
    assert peaks[1] < peaks[0] + 4 * MB


def expect_predicted_peaks(model, *flags, unread=0):
    """`unread` is the size of a mapped embedding that is not the head. A text makes only some of it resident."""
    flags = (*flags, "--device", "cpu", "--context", 512)
    report = dunnock_json("inspect", model, *flags)
    for load in ("first", "later"):
        peak = dunnock_json("bench", model, "-p", 512, "-n", 1, "-r", 1, *flags)["peak_rss_bytes"]
        assert peak < report["weight_bytes"] + report["cache_bytes"] + 100 * MB, load
        assert 0.9 * (report["memory_bytes"] - unread) < peak < 1.1 * report["memory_bytes"], load


@unsanitized
@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--no-cache",)])
def test_peak_of_wide_layers_and_a_large_vocabulary(flags, tmp_path):
    """The weights outweigh the moment in which the tokenizer's JSON is read, which no prediction counts."""
    model = write_llama(tmp_path / "model", layers=1, hidden=512, feed_forward=16384, vocabulary=262144)
    expect_predicted_peaks(model, *flags, unread=0 if "--no-cache" in flags else 262144 * 512 * 33 // 32)


@unsanitized
@pytest.mark.slow
@pytest.mark.real_model
def test_peak_of_a_real_model():
    expect_predicted_peaks(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), "--weights", "q4")
