"""`--calibration` in convert and export, judged by the KL divergence from transformers' logits."""

import re
from pathlib import Path

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from safetensors.torch import load_file, save_file

import gguf_files
import opencl
from distances import mean_divergence, relative_error
from harness import Argument, dunnock, dunnock_json, hub_model, shared_data
from onnx_decoders import VOCABULARY, Decoder, write_decoder
from tiny_families import FAMILIES, family_logits, tiny_family
from tiny_models import CORPUS, copy_model, our_logits, seeded_tokens

TOKENS = seeded_tokens(120)
SELF = ("--calibration", "self")
SMALL_EXPORT = ("--window", 16, "--context", 128)


def convert(model: Path, output: Path, *flags: Argument) -> Path:
    dunnock("convert", model, "-o", output, "--weights", "q4", "--threads", 1, *flags)
    return output


def logits(model: Path, *flags: Argument, tokens: list[int] = TOKENS) -> np.ndarray:
    return our_logits(model, [tokens], "--device", "cpu", "--threads", 1, "--no-cache", *flags)


def facts(model: Path) -> dict:
    return dunnock_json("bench", model, "-p", 1, "-n", 0, "-r", 1, "--device", "cpu")


@pytest.fixture(scope="module")
def root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("calibrate")


@pytest.fixture(scope="module")
def model(root: Path) -> Path:
    """As in a trained model, a few inputs of each matrix are far larger than the rest. One is dead."""
    folder = copy_model(tiny_family("llama", tie_word_embeddings=True, intermediate_size=320), root / "model")
    tensors = load_file(folder / "model.safetensors")
    for name, tensor in tensors.items():
        if name.endswith(("layernorm.weight", "up_proj.weight")):
            tensor *= 0.25
            tensor[::21] *= 16
            tensor[5] = 0
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.fixture(scope="module")
def expected(model: Path) -> np.ndarray:
    return family_logits(model, TOKENS)


@pytest.fixture(scope="module")
def plain(model: Path, root: Path) -> Path:
    return convert(model, root / "plain.dnk")


@pytest.fixture(scope="module")
def calibrated(model: Path, root: Path) -> Path:
    return convert(model, root / "calibrated.dnk", *SELF)


def test_the_error_falls_within_the_budget(calibrated: Path, plain: Path, expected: np.ndarray) -> None:
    assert mean_divergence(expected, logits(calibrated)) < 0.3 * mean_divergence(expected, logits(plain))
    assert facts(calibrated)["weight_bytes"] <= 1.07 * facts(plain)["weight_bytes"]
    assert sorted(path.name for path in calibrated.parent.glob(".*")) == []


def test_the_file_does_not_depend_on_threads(model: Path, calibrated: Path, tmp_path: Path) -> None:
    dunnock("convert", model, "-o", tmp_path / "three.dnk", "--threads", 3, *SELF)
    assert (tmp_path / "three.dnk").read_bytes() == calibrated.read_bytes()


def test_asking_for_q4_keeps_calibrated_weights(calibrated: Path) -> None:
    assert np.array_equal(logits(calibrated, "--weights", "q4"), logits(calibrated))


def test_calibrated_weights_count_as_q4_whatever_their_formats(tmp_path: Path) -> None:
    """In groups of 16, Q5_0 is hardly larger than q4, so no q4 matrix is left."""
    file = convert(tiny_family("llama"), tmp_path / "model.dnk", "--group", 16, *SELF)
    assert b'"format":"q4"' not in file.read_bytes()
    assert convert(file, tmp_path / "again.dnk", "--group", 16).read_bytes() == file.read_bytes()
    assert b'"calibrated_group":0' in convert(file, tmp_path / "plain.dnk", "--group", 32).read_bytes()
    assert "q4 already" in dunnock("convert", file, "-o", tmp_path / "twice.dnk", *SELF, check=False).stderr


def test_a_calibrated_file_without_the_mark_is_known_by_its_formats(calibrated: Path, tmp_path: Path) -> None:
    unhashed = re.sub(rb'("graph":"\d+) \w{16}"', rb'\1"' + b" " * 17, calibrated.read_bytes(), count=1)
    (tmp_path / "old.dnk").write_bytes(unhashed.replace(b'"calibrated_group":64,', b" " * 22))
    assert b"calibrated_group" not in (tmp_path / "old.dnk").read_bytes()
    assert convert(tmp_path / "old.dnk", tmp_path / "new.dnk").read_bytes() == calibrated.read_bytes()


def test_other_devices_and_an_export_keep_the_weights(calibrated: Path, tmp_path: Path) -> None:
    exact = logits(calibrated, "--weights", "f32", "--kv", "f32")
    assert mean_divergence(exact, logits(calibrated, "--kv", "f32")) < 0.01
    for flags in ((), ("--weights", "q4", "--group", 64)):
        report = dunnock_json("export", calibrated, "-o", tmp_path / "out", *SMALL_EXPORT, "--kv", "f32", *flags)
        assert report["notes"] == []
        assert relative_error(logits(tmp_path / "out"), exact) < 1e-3


@pytest.mark.slow
def test_the_gpu_runs_the_mixed_formats(calibrated: Path, tmp_path: Path) -> None:
    flags = ("--tokens", ",".join(map(str, TOKENS)), "-o", tmp_path / "out.npy", "--device", "gpu", "--no-cache")
    dunnock("logits", calibrated, *flags, env=opencl.environment("intel"))
    assert mean_divergence(logits(calibrated, "--weights", "f32"), np.load(tmp_path / "out.npy")) < 0.01


def test_a_text_is_used_however_it_is_saved(
    model: Path, calibrated: Path, expected: np.ndarray, tmp_path: Path
) -> None:
    files = []
    for name, text in (("clean", CORPUS * 40), ("windows", "\ufeff" + CORPUS.replace("\n", "\r\n") * 40)):
        (tmp_path / name).write_bytes(text.encode())
        files.append(convert(model, tmp_path / f"{name}.dnk", "--calibration", tmp_path / name))
    assert files[0].read_bytes() == files[1].read_bytes() != calibrated.read_bytes()
    assert mean_divergence(expected, logits(files[0])) < 2 * mean_divergence(expected, logits(calibrated))


def test_an_export_gains_too(model: Path, expected: np.ndarray, tmp_path: Path) -> None:
    (tmp_path / "short").write_text(CORPUS, encoding="utf-8")
    dunnock("export", model, "-o", tmp_path / "plain", *SMALL_EXPORT, "--weights", "q4")
    report = dunnock_json("export", model, "-o", tmp_path / "out", *SMALL_EXPORT, "--calibration", tmp_path / "short")
    assert report["weights"] == "q4" and len(report["notes"]) == 1 and "the model wrote" in report["notes"][0]
    ours, theirs = (mean_divergence(expected, logits(tmp_path / name)) for name in ("out", "plain"))
    assert ours < 0.5 * theirs


def test_a_group_that_divides_no_depth_keeps_the_calibration(model: Path, tmp_path: Path) -> None:
    for group in (64, 128):
        flags = ("-o", tmp_path / str(group), "--group", group, "--threads", 1)
        assert dunnock_json("export", model, *SMALL_EXPORT, *SELF, *flags)["notes"] == []
    exact = logits(model, "--weights", "f32")
    assert mean_divergence(exact, logits(tmp_path / "128")) < 1.5 * mean_divergence(exact, logits(tmp_path / "64"))


def test_a_packed_source_is_treated_alike_however_q4_is_asked_for(model: Path, tmp_path: Path) -> None:
    source = convert(model, tmp_path / "q8.dnk", "--weights", "q8")
    named = convert(source, tmp_path / "named.dnk", *SELF)
    dunnock("convert", source, "-o", tmp_path / "implied.dnk", "--threads", 1, *SELF)
    assert (tmp_path / "implied.dnk").read_bytes() == named.read_bytes()
    words = "calibrated from q8 ones, so they are quantized twice"
    printed = dunnock("logits", named, "--tokens", 1, "-o", tmp_path / "out.npy", "--no-cache").stderr
    assert words in printed and printed.count("twice") == 1
    (note,) = dunnock_json("export", source, "-o", tmp_path / "out", *SMALL_EXPORT, *SELF, "--threads", 1)["notes"]
    assert words in note


def test_a_packed_f32_source_exports_as_its_original_does(model: Path, tmp_path: Path) -> None:
    sources = {"original": model, "packed": convert(model, tmp_path / "f32.dnk", "--weights", "f32")}
    for name, source in sources.items():
        dunnock("export", source, "-o", tmp_path / name, *SMALL_EXPORT, *SELF, "--threads", 1)
    assert np.array_equal(logits(tmp_path / "packed"), logits(tmp_path / "original"))


@pytest.mark.parametrize("weights", ["q4", pytest.param("q8", marks=pytest.mark.slow)])
def test_integer_activations_need_no_text(
    model: Path, plain: Path, expected: np.ndarray, weights: str, tmp_path: Path
) -> None:
    flags = ("--activations", "uint16", "--weights", weights, *SELF)
    report = dunnock_json("export", model, "-o", tmp_path / "out", *SMALL_EXPORT, *flags)
    assert (report["weights"], report["activations"]) == (weights, "uint16")
    assert mean_divergence(expected, logits(tmp_path / "out")) < 0.6 * mean_divergence(expected, logits(plain))


@pytest.fixture(scope="module")
def broken(model: Path, root: Path) -> Path:
    """Calibration fails on it as soon as it starts."""
    folder = copy_model(model, root / "broken")
    tensors = load_file(folder / "model.safetensors")
    tensors["model.layers.1.mlp.up_proj.weight"][3, 4] = np.nan
    save_file(tensors, folder / "model.safetensors")
    return folder


def test_other_refusals_do_not_wait_for_the_calibration(broken: Path, tmp_path: Path) -> None:
    (tmp_path / "empty").touch()
    alibi = write_decoder(tmp_path, Decoder(change="alibi"))
    out = ("-o", tmp_path / "out", *SMALL_EXPORT)
    cases = [
        (("convert", broken, "-o", tmp_path, *SELF), "not a regular file"),
        (("export", broken, *out, *SELF, "--activations", "uint16"), "ONNX Runtime is missing"),
        (("export", broken, *out, *SELF, "--layout", "aihub", "--window", 128), "at least two windows"),
        (("export", alibi, *out, "--calibration", tmp_path / "empty"), "cannot go into a static graph"),
    ]
    for arguments, words in cases:
        done = dunnock(*arguments, env={"DUNNOCK_ORT_LIBRARY": tmp_path / "absent.so"}, check=False)
        assert (done.returncode, words in done.stderr) == (1, True), done.stderr


def test_refusals_name_their_cause(model: Path, plain: Path, broken: Path, tmp_path: Path) -> None:
    (tmp_path / "latin").write_bytes("Déjà vu. ".encode("latin-1") * 40)
    (tmp_path / "words").write_text("A few words.")
    (tmp_path / "empty").touch()
    bare = write_decoder(tmp_path, Decoder())
    cases = [
        ((model, "--calibration", tmp_path / "words"), 1, "under the 64 that it needs"),
        ((model, "--calibration", tmp_path / "empty"), 1, "has 0 tokens"),
        ((model, "--calibration", tmp_path / "latin"), 1, "invalid UTF-8 at byte offset 1"),
        ((model, "--calibration", tmp_path / "absent"), 1, "absent"),
        ((model, *SELF, "--weights", "q8"), 2, "makes q4 weights, not q8"),
        ((model, *SELF, "-o", tmp_path / "nowhere/out.dnk"), 1, "nowhere"),
        ((plain, *SELF), 1, "q4 already"),
        ((bare, "--calibration", tmp_path / "words"), 1, "needs the tokenizer"),
        ((broken, *SELF), 1, "not finite, at [3, 4]"),
    ]
    for arguments, status, words in cases:
        done = dunnock("convert", "-o", tmp_path / "out.dnk", *arguments, check=False)
        assert (done.returncode, words in done.stderr) == (status, True), done.stderr
        assert not (tmp_path / "out.dnk").exists()


def gain(source: Path, folder: Path, tokens: list[int] = TOKENS) -> float:
    """The calibrated model's divergence from the source's own values, over that of plain q4."""
    exact = logits(source, "--weights", "f32", tokens=tokens)
    ours, theirs = (
        mean_divergence(exact, logits(convert(source, folder / "out.dnk", *flags), tokens=tokens))
        for flags in (SELF, ())
    )
    return ours / theirs


@pytest.mark.parametrize(
    "family", [name if name == "gpt2" else pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES]
)
def test_each_family_gains(family: str, tmp_path: Path) -> None:
    assert gain(tiny_family(family), tmp_path) < 0.9


@pytest.mark.slow
def test_odd_sizes_and_biases_gain(tmp_path: Path) -> None:
    sizes = {"hidden_size": 40, "intermediate_size": 77, "head_dim": 10}
    assert gain(tiny_family("llama", mlp_bias=True, attention_bias=True, **sizes), tmp_path) < 0.3


def test_a_saved_sequence_resumes_on_calibrated_weights(plain: Path, calibrated: Path, tmp_path: Path) -> None:
    flags = ("--raw", "-n", 1, "--temperature", 0, "--threads", 1)
    first = dunnock_json("run", plain, "Once upon a time", *flags, "--save", tmp_path / "saved")
    second = dunnock_json("run", calibrated, "", *flags, "--resume", tmp_path / "saved")
    assert second["reused_tokens"] == first["prompt_tokens"] > 1


@pytest.mark.parametrize("change", ["", "alibi"], ids=["raised", "attention in primitives"])
def test_an_onnx_model_with_no_tokenizer_gains(change: str, tmp_path: Path) -> None:
    assert gain(write_decoder(tmp_path, Decoder(change=change)), tmp_path, seeded_tokens(120, 0, VOCABULARY)) < 0.9


@pytest.mark.slow
def test_gguf_and_packed_sources_gain(model: Path, tmp_path: Path) -> None:
    file = gguf_files.with_types(gguf_files.from_folder("llama", tiny_family("llama")), Type.Q8_0)
    assert gain(file.write(tmp_path / "model.gguf"), tmp_path) < 0.9
    assert gain(convert(model, tmp_path / "source.dnk", "--weights", "f16"), tmp_path) < 0.3


@pytest.mark.slow
def test_smollm2_stays_close_to_its_floats(tmp_path: Path) -> None:
    text, source = shared_data("other-terms/text/wiki.test.raw"), hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    file = convert(source, tmp_path / "out.dnk", *SELF, "--threads", 2)
    assert facts(file)["weight_bytes"] < 94.3e6
    assert dunnock_json("perplexity", file, "--against", source, "--text", text, "--windows", 2)["kl_divergence"] < 0.06
