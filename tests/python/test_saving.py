"""`run --save` and `--resume`, between processes and between back ends."""

import json

import pytest

import genai_pipelines
import opencl
from harness import dunnock, dunnock_json
from onnx_decoders import ORIGINAL, Decoder, write_decoder
from tiny_families import tiny_family
from tiny_models import reference_chat, tiny_model, with_bos

GREEDY = ("--temperature", 0, "--threads", 1)
EXACT = ("--weights", "f32", "--kv", "f32", *GREEDY)
STORY = "Once upon a time there was a small brown bird that sang in a hedge."


@pytest.fixture
def file(tmp_path):
    return tmp_path / "我的 talk.seq"


def export(model, folder, contexts="32,128", layout="native"):
    dunnock("export", model, "-o", folder, "--window", 8, "--context", contexts, "--weights", "f32", "--layout", layout)
    return folder


def test_a_resumed_chat_equals_transformers_and_runs_only_the_new_tokens(file):
    model = tiny_model()
    messages, before = [{"role": "system", "content": "Be brief."}], 0
    for text in ("Hello", 'Say "是"\n', "More"):
        flags = ("--resume", file) if before else ("--system", "Be brief.")
        result = dunnock_json("run", model, text, *flags, "--save", file, "-n", 6, *EXACT)
        messages.append({"role": "user", "content": text})
        prompt, reply = reference_chat(model, messages, 6)
        assert (result["tokens"], result["prompt_tokens"]) == (reply, len(prompt))
        assert result["reused_tokens"] >= before
        messages.append({"role": "assistant", "content": result["text"]})
        before = len(prompt)


@pytest.mark.parametrize("flags", [(), ("--weights", "q4", "--shift", "--context", 24)], ids=["plain", "shifting"])
def test_a_resumed_text_goes_on_as_if_it_had_never_stopped(file, tmp_path, flags):
    words = ("run", with_bos(tiny_model(), tmp_path / "bos"), "--raw", *GREEDY, *flags)
    whole = dunnock_json(*words, "Once upon", "-n", 50)
    first = dunnock_json(*words, "Once upon", "-n", 25, "--save", file)
    second = dunnock_json(*words, "", "-n", 25, "--resume", file)
    assert len(whole["tokens"]) == 50 and first["tokens"] + second["tokens"] == whole["tokens"]
    assert second["prompt_tokens"] - second["reused_tokens"] == 1


@pytest.mark.parametrize("other", ["native", "genai", pytest.param("gpu", marks=pytest.mark.slow)])
def test_one_back_end_prefills_and_another_decodes(other, file, tmp_path):
    model = tiny_family("gemma3_text")
    env = opencl.environment("intel") if other == "gpu" else {}
    cpu = (model, "--device", "cpu", "--chunk", 4)
    device = (model, "--device", "gpu")
    if other != "gpu":
        device = (
            export(model, tmp_path / "graphs", "32,128" if other == "native" else "128", other),
            "--device",
            "cpu",
        )
    whole = dunnock_json("run", *cpu, STORY, "--raw", "-n", 20, *EXACT)
    assert whole["prompt_tokens"] > 32 and len(whole["tokens"]) == 20
    tokens = []
    for turn, side in enumerate((device, cpu, device, cpu)):
        start = ("", "--resume", file) if turn else (STORY,)
        flags = GREEDY if other == "genai" and side is device else EXACT  # That layout does not name its weights.
        result = dunnock_json("run", *side, *start, "--raw", "-n", 5, "--save", file, *flags, env=env)
        assert turn == 0 or result["prompt_tokens"] - result["reused_tokens"] == 1
        tokens += result["tokens"]
    assert tokens == whole["tokens"]


@pytest.mark.slow
def test_the_npu_prefills_and_the_cpu_decodes(file):
    model = tiny_model()
    whole = dunnock_json("run", model, STORY, "--raw", "-n", 8, *EXACT)
    npu = ("--device", "npu", "--weights", "f16", "--context", 64, "--chunk", 16)
    first = dunnock_json("run", model, STORY, "--raw", "-n", 1, "--save", file, *npu, *GREEDY)
    second = dunnock_json("run", model, "", "--raw", "-n", 7, "--resume", file, *EXACT)
    assert first["device"].startswith("npu") and second["reused_tokens"] == first["prompt_tokens"]
    assert first["tokens"] + second["tokens"] == whole["tokens"]


def test_a_cache_made_with_other_rope_frequencies_is_not_used(file, tmp_path):
    model = tiny_family("phi4_mini")
    words = ("--raw", *EXACT)
    first = dunnock_json("run", model, STORY, *words, "-n", 1, "--context", 256, "--save", file)
    for same in ((model, "--context", 128), (export(model, tmp_path / "short"),)):
        assert (
            dunnock_json("run", *same, "", *words, "-n", 1, "--resume", file)["reused_tokens"] == first["prompt_tokens"]
        )
    for long in ((model, "--context", 512), (export(model, tmp_path / "long", "512"),)):
        done = dunnock("run", *long, "", *words, "-n", 1, "--resume", file)
        assert "RoPE frequencies depend on the context" in done.stderr
        assert f"prefill {first['prompt_tokens'] + 1} tokens" in done.stderr


def test_a_cache_made_with_other_rope_tables_is_not_used(file, tmp_path):
    from tokenizers import Tokenizer, models

    model = write_decoder(tmp_path, Decoder(angles="table", rope="halves", switch="length"))
    Tokenizer(models.BPE({letter: i for i, letter in enumerate("abcdef")}, [])).save(str(model / "tokenizer.json"))
    words = ("run", model, "--raw", "-n", 1, *EXACT)
    for saved in (ORIGINAL, ORIGINAL + 1):
        dunnock(*words, "fade", "--context", saved, "--save", file)
        for context in (ORIGINAL - 1, ORIGINAL + 2):
            reused = dunnock_json(*words, "", "--context", context, "--resume", file)["reused_tokens"]
            assert reused == (4 if (saved > ORIGINAL) == (context > ORIGINAL) else 0)


def test_our_genai_export_knows_its_model(file, tmp_path):
    folder = export(tiny_model(), tmp_path / "genai", "32", "genai")
    dunnock("run", tiny_model(seed=1), "abc", "--raw", "-n", 1, "--save", file)
    words = ("run", folder, "", "--raw", "-n", 1, "--device", "cpu", "--resume", file)
    done = dunnock(*words, check=False)
    assert done.returncode == 1 and "saved with a different model" in done.stderr

    origin = folder / "dunnock_origin.json"
    sound = json.loads(origin.read_text())
    for key, value in (("identity", "7"), ("spans", [0]), ("spans", [-1] * len(sound["spans"]))):
        origin.write_text(json.dumps(sound | {key: value}))
        done = dunnock(*words, check=False)
        assert done.returncode == 1 and origin.name in done.stderr and f"'{key}'" in done.stderr
    origin.unlink()
    assert "may be of a different model" in dunnock(*words).stderr


@pytest.mark.slow
def test_an_aihub_export_keeps_the_tokens_and_says_why(file, tmp_path):
    model, folder = tiny_family("gemma2"), tmp_path / "aihub"
    (tmp_path / "text").write_text(STORY * 6)
    flags = ("--layout", "aihub", "--activations", "uint16", "--calibration", tmp_path / "text")
    dunnock("export", model, "-o", folder, "--window", 8, "--context", 128, *flags)
    words = ("--raw", "--device", "cpu", *GREEDY)
    whole = dunnock_json("run", folder, STORY, *words, "-n", 12)
    assert "the scale of its cache" in dunnock("run", folder, STORY, *words, "-n", 4, "--save", file).stderr
    second = dunnock_json("run", folder, "", *words, "-n", 8, "--resume", file)
    assert (second["tokens"], second["reused_tokens"]) == (whole["tokens"][4:], 0)


def test_another_tools_pipeline_keeps_the_tokens_and_says_so(file, tmp_path):
    folder = genai_pipelines.write_pipeline(tmp_path / "foreign", genai_pipelines.Recipe("C"))
    genai_pipelines.write_tokenizer(folder)
    words = ("run", folder, "--raw", "--device", "cpu", *GREEDY)
    whole = dunnock_json(*words, "abc", "-n", 8)
    assert "only the tokens are kept" in dunnock(*words, "abc", "-n", 4, "--save", file).stderr
    second = dunnock_json(*words, "", "-n", 4, "--resume", file)
    assert (second["tokens"], second["reused_tokens"]) == (whole["tokens"][4:], 0)


def test_r62_what_cannot_be_resumed_is_named(file, tmp_path):
    model = tiny_model()
    dunnock("run", model, STORY, "--raw", "-n", 1, "--save", file)
    cut = tmp_path / "cut"
    cut.write_bytes(file.read_bytes()[:-100])
    for words, status, cause in (
        ((model, "--resume", cut, "--raw"), 1, "cut short"),
        ((model, "--resume", model / "config.json"), 1, "not a saved sequence"),
        ((tiny_model(seed=1), "--resume", file, "--raw"), 1, "different model"),
        ((model, "--resume", file), 1, "continue it with --raw"),
        ((model, "--resume", file, "--raw", "--context", 8), 1, "do not fit in a context of 8"),
        ((model, "--resume", file, "--system", "Hi"), 2, "--resume continues one"),
        ((model, "--save", tmp_path / "absent" / "talk"), 1, "cannot write"),
    ):
        done = dunnock("run", *words, "Hello", "-n", 1, check=False)
        assert done.returncode == status and cause in done.stderr, words
