"""`run --save` and `--resume`, between processes and between back ends."""

import pytest

import genai_pipelines
import opencl
from harness import dunnock, dunnock_json
from tiny_families import tiny_family
from tiny_models import reference_chat, tiny_model, with_bos

GREEDY = ("--temperature", 0, "--threads", 1)
EXACT = ("--weights", "f32", "--kv", "f32", *GREEDY)
STORY = "Once upon a time there was a small brown bird that sang in a hedge."


@pytest.fixture
def file(tmp_path):
    return tmp_path / "我的 talk.seq"


def export(model, folder, contexts="32,128"):
    dunnock("export", model, "-o", folder, "--window", 8, "--context", contexts, "--weights", "f32")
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


@pytest.mark.parametrize("other", ["static", pytest.param("gpu", marks=pytest.mark.slow)])
def test_one_back_end_prefills_and_another_decodes(other, file, tmp_path):
    model = tiny_family("gemma3_text")
    env = opencl.environment("intel") if other == "gpu" else {}
    cpu = (model, "--device", "cpu", "--chunk", 4)
    device = (model, "--device", "gpu") if other == "gpu" else (export(model, tmp_path / "graphs"), "--device", "cpu")
    whole = dunnock_json("run", *cpu, STORY, "--raw", "-n", 20, *EXACT)
    assert whole["prompt_tokens"] > 32 and len(whole["tokens"]) == 20
    tokens = []
    for turn, side in enumerate((device, cpu, device, cpu)):
        start = ("", "--resume", file) if turn else (STORY,)
        result = dunnock_json("run", *side, *start, "--raw", "-n", 5, "--save", file, *EXACT, env=env)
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
