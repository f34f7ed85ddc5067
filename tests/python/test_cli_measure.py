"""`logits`, `perplexity`, `bench`, `convert`, and the cache that they fill."""

import resource
import statistics
import subprocess

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from distances import relative_error
from harness import BUILD, dunnock, dunnock_json
from tiny_models import CORPUS, VOCABULARY, reference_logits, seeded_tokens, tiny_model, with_bos

F32 = ["--weights", "f32", "--kv", "f32"]
TEXT = f"{CORPUS}\n<|im_end|>{CORPUS[::-1]}"


def joined(*groups):
    return ";".join(",".join(map(str, group)) for group in groups)


def test_logits_of_every_group_equal_transformers(tmp_path):
    model, tokens, output = tiny_model(tokenizer=False), seeded_tokens(21), tmp_path / "结果 1.npy"
    groups = joined(tokens[:9], tokens[9:10], tokens[10:]).replace(";", " ; ")
    result = dunnock_json("logits", model, "--tokens", groups, "-o", output, "--chunk", 4, *F32)
    logits = np.load(output)
    assert logits.dtype == np.float32 and result["shape"] == [21, VOCABULARY]
    assert relative_error(logits, reference_logits(model, tokens)) < 1e-4
    assert list(tmp_path.iterdir()) == [output]


@pytest.fixture(scope="module")
def wide_model():
    """Only 128 rows of its logits are held at a time."""
    return tiny_model(vocab_size=1 << 17, hidden_size=32, max_position_embeddings=512, tie_word_embeddings=True)


def test_a_group_too_large_to_hold_is_written_in_parts(wide_model, tmp_path):
    tokens = seeded_tokens(131)
    dunnock("logits", wide_model, "--tokens", joined(tokens), "-o", tmp_path / "x.npy", *F32)
    assert relative_error(np.load(tmp_path / "x.npy"), reference_logits(wide_model, tokens)) < 1e-4


@pytest.mark.parametrize(
    ("tokens", "cause"), [(f"1,2;{VOCABULARY}", str(VOCABULARY)), ("1,2,3;4,5", "5 tokens, but the context holds 4")]
)
def test_failed_logits_leave_the_old_file(tokens, cause, tmp_path):
    output = tmp_path / "x.npy"
    output.write_text("old")
    done = dunnock("logits", tiny_model(), "--tokens", tokens, "--context", 4, "-o", output, check=False)
    assert done.returncode == 1 and cause in done.stderr
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "old"


@pytest.mark.parametrize("words", [["logits", "--tokens", joined(range(20)), "--no-cache"], ["convert"]])
def test_a_full_disk_leaves_no_half_file(words, tmp_path):
    done = subprocess.run(
        [BUILD / "dunnock", *words, tiny_model(), "-o", tmp_path / "result"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "result: File too large" in done.stderr
    assert list(tmp_path.iterdir()) == []


def scored_log_probabilities(model, text, window, windows=None, bos=None):
    """Transformers' log-probabilities at the positions that llama-perplexity scores, and the tokens that follow."""
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    ids = tokenizer.encode(text).ids
    rows, targets = [], []
    for start in range(0, len(ids) - window + 1, window)[:windows]:
        tokens = ids[start : start + window]
        logits = reference_logits(model, tokens if bos is None else [bos, *tokens[1:]])
        rows.append(torch.from_numpy(logits[window // 2 : -1]).double().log_softmax(-1))
        targets += tokens[window // 2 + 1 :]
    return torch.cat(rows), torch.tensor(targets)


def perplexity_of(log_probabilities, targets):
    return pytest.approx(torch.nn.functional.nll_loss(log_probabilities, targets).exp().item(), rel=1e-4)


@pytest.mark.parametrize(("window", "bos"), [(3, None), (33, None), (16, 0)])
def test_perplexity_equals_transformers(window, bos, tmp_path):
    model = tiny_model() if bos is None else with_bos(tiny_model(), tmp_path / "bos")
    expected, targets = scored_log_probabilities(model, TEXT, window, 20, bos)
    result = dunnock_json("perplexity", model, "--text", "-", "--context", window, "--windows", 20, *F32, stdin=TEXT)
    assert (result["perplexity"], result["tokens"]) == (perplexity_of(expected, targets), len(targets))
    assert result["kl_divergence"] is None and result["top1_agreement"] is None


def test_with_shift_perplexity_scores_the_same_tokens_in_one_sequence():
    model, window = tiny_model(num_hidden_layers=1), 12
    ids = Tokenizer.from_file(str(model / "tokenizer.json")).encode(CORPUS).ids
    held, rows, targets = [], [], []
    for index, token in enumerate(ids[: 3 * window]):
        held = [*(held if len(held) < window else held[:4] + held[8:]), token]
        if window // 2 <= index % window < window - 1:
            rows.append(torch.from_numpy(reference_logits(model, held)[-1]).double().log_softmax(-1))
            targets.append(ids[index + 1])
    words = ["perplexity", model, "--text", "-", "--context", window, "--windows", 3, "--shift", *F32]
    assert dunnock_json(*words, stdin=CORPUS)["perplexity"] == perplexity_of(torch.stack(rows), torch.tensor(targets))


def test_the_default_window_scores_255_tokens_however_the_text_was_saved(tmp_path):
    model = tiny_model(max_position_embeddings=512)
    (tmp_path / "text").write_text(TEXT + "\n", "utf-8-sig", newline="\r\n")
    result = dunnock_json("perplexity", model, "--text", tmp_path / "text", *F32)
    assert (result["tokens"], result["windows"]) == (255, 1)
    assert result["perplexity"] == perplexity_of(*scored_log_probabilities(model, TEXT, 512))


@pytest.mark.slow
def test_a_window_too_large_to_hold_is_scored_in_parts(wide_model):
    result = dunnock_json("perplexity", wide_model, "--text", "-", *F32, stdin=TEXT)
    assert result["perplexity"] == perplexity_of(*scored_log_probabilities(wide_model, TEXT, 512))


def test_divergence_and_agreement_equal_transformers():
    model, base = tiny_model(rms_norm_eps=0.1), tiny_model()
    ours, targets = scored_log_probabilities(model, TEXT, 64)
    theirs, _ = scored_log_probabilities(base, TEXT, 64)
    agreement = (ours.argmax(-1) == theirs.argmax(-1)).double().mean().item()
    assert 0.1 < agreement < 0.9
    words = ["perplexity", model, "--text", "-", "--context", 64, "--against", base, *F32]
    result = dunnock_json(*words, stdin=TEXT)
    assert result["kl_divergence"] == pytest.approx((theirs.exp() * (theirs - ours)).sum(-1).mean().item(), rel=1e-3)
    assert result["top1_agreement"] == pytest.approx(agreement)
    assert result["against_perplexity"] == perplexity_of(theirs, targets)
    assert f"{result['kl_divergence']:.6f}" in dunnock(*words, stdin=TEXT).stdout


def test_the_second_model_is_never_quantized():
    model = tiny_model()
    words = ["perplexity", model, "--text", "-", "--context", 64, "--against", model, "--weights", "q4", "--group", 16]
    result = dunnock_json(*words, stdin=TEXT)
    assert result["against_perplexity"] == perplexity_of(*scored_log_probabilities(model, TEXT, 64))
    assert result["kl_divergence"] > 1e-4


def test_perplexity_refuses_what_it_cannot_score(wide_model):
    words = ["perplexity", tiny_model(), "--text", "-", "--context", 8]
    short = dunnock(*words, stdin="~" * 7 + "\n", check=False)
    assert short.returncode == 1 and "7 tokens, too few for one window of 8" in short.stderr
    other = dunnock(*words, "--against", wide_model, stdin=TEXT, check=False)
    assert other.returncode == 1 and "same vocabulary" in other.stderr


def test_bench_gives_medians_of_its_samples():
    result = dunnock_json("bench", tiny_model(tokenizer=False), "-p", 24, "-n", 8, "-d", 5, "-r", 4, *F32)
    for part in ("prefill", "decode"):
        samples = result[f"{part}_samples"]
        assert len(samples) == 4 and min(samples) > 0
        assert result[f"{part}_tokens_per_s"] == pytest.approx(statistics.median(samples))
    stored = (tiny_model() / "model.safetensors").stat().st_size
    assert result["weight_bytes"] == pytest.approx(stored, rel=0.02)
    assert result["context"] == 29 and result["device"].startswith("cpu: ") and result["load_s"] > 0
    # This process holds PyTorch, and its peak must not pass for the child's.
    assert stored < result["peak_rss_bytes"] < resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 2


def test_with_shift_bench_runs_past_the_context():
    result = dunnock_json("bench", tiny_model(), "-p", 40, "-n", 30, "-d", 20, "--context", 16, "--shift")
    assert result["context"] == 16 and len(result["prefill_samples"]) == len(result["decode_samples"]) == 3


@pytest.mark.parametrize(("skipped", "kept"), [("prefill", "decode"), ("decode", "prefill")])
def test_bench_skips_a_part_of_no_tokens(skipped, kept):
    words = ["bench", tiny_model(), f"--{skipped}", 0, f"--{kept}", 4, "--context", 32]
    result = dunnock_json(*words)
    assert (result[f"{skipped}_tokens_per_s"], result[f"{skipped}_samples"], result["context"]) == (None, [], 32)
    assert len(result[f"{kept}_samples"]) == 3
    table = dunnock(*words).stdout
    assert kept in table and skipped not in table


def test_a_converted_file_answers_as_its_source_does(tmp_path):
    packed = tmp_path / "tiny.dnk"
    assert dunnock_json("convert", tiny_model(), "-o", packed, "--weights", "q4") == {"bytes": packed.stat().st_size}
    words = ["Hello there!", "-n", 8, "--temperature", 0]
    result = dunnock_json("run", packed, *words)
    assert result["weights"] == "q4"
    assert result["tokens"] == dunnock_json("run", tiny_model(), *words, "--weights", "q4")["tokens"]


def test_a_load_fills_the_cache_and_clear_empties_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    dunnock("run", tiny_model(), "Hi", "-n", 1, "--no-cache")
    assert list(tmp_path.iterdir()) == []
    dunnock("run", tiny_model(), "Hi", "-n", 1)
    [packed] = (tmp_path / "dunnock" / "models").iterdir()
    assert dunnock_json("cache", "list")["files"] == [{"name": packed.name, "bytes": packed.stat().st_size}]
    dunnock("cache", "clear")
    assert not packed.exists()


def test_inspect_gives_the_size_that_packing_will(tmp_path):
    dunnock("convert", tiny_model(), "--weights", "q4", "-o", tmp_path / "m.dnk")
    size = dunnock_json("bench", tmp_path / "m.dnk", "-p", 1, "-n", 0, "-r", 1)["weight_bytes"]
    for words in ([tiny_model(), "--weights", "q4"], [tmp_path / "m.dnk"]):
        report = dunnock_json("inspect", *words)
        assert (report["weight_bytes"], report["decoder"]["weights"], report["unraised"]) == (size, "q4", [])
    assert "only an ONNX file has symbols" in dunnock("inspect", tiny_model(), "--dim", "new=1", check=False).stderr
