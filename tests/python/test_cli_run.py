"""`dunnock run` on one prompt, `tokenize`, and the C example."""

import json
import os
import re
import subprocess

import pytest
from tokenizers import Tokenizer

from harness import BUILD, dunnock, dunnock_json, run
from tiny_models import END_OF_TURN, copy_model, reference_chat, reference_logits, tiny_model, with_bos

EXACT = ["--weights", "f32", "--kv", "f32", "--temperature", "0"]
QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def model():
    return tiny_model()


@pytest.fixture(scope="module")
def tokenizer(model):
    return Tokenizer.from_file(str(model / "tokenizer.json"))


def user(content):
    return [{"role": "user", "content": content}]


def test_greedy_answer_equals_transformers(model, tokenizer):
    prompt, reply = reference_chat(model, [{"role": "system", "content": "Be brief."}, *user(QUESTION)], 12)
    words = ["run", model, QUESTION, "--system", "Be brief.", "-n", 12, *EXACT]
    result = dunnock_json(*words)
    assert (result["tokens"], result["prompt_tokens"], result["finish_reason"]) == (reply, len(prompt), "length")
    assert result["text"] == tokenizer.decode(reply)
    assert result["device"].startswith("cpu: ")
    assert result["decode_tokens_per_s"] > 0 and result["prefill_tokens_per_s"] > 0

    streamed = dunnock(*words)
    assert streamed.stdout == result["text"] + "\n"
    speeds = rf"prefill {len(prompt)} tokens, [\d.]+ tokens/s \| decode 11 tokens, [\d.]+ tokens/s"
    assert re.fullmatch(rf"\[cpu: .* \| f32 weights \| {speeds}\]\n", streamed.stderr)


def test_the_end_of_turn_id_is_in_tokens_but_not_in_text(model, tokenizer, tmp_path):
    _, reply = reference_chat(model, user(QUESTION), 12)
    end = reply.index(reply[5])
    ending = copy_model(model, tmp_path / "ending")
    (ending / "generation_config.json").write_text(json.dumps({"eos_token_id": [END_OF_TURN, reply[end]]}))
    result = dunnock_json("run", ending, QUESTION, *EXACT)
    assert (result["tokens"], result["finish_reason"]) == (reply[: end + 1], "stop")
    assert result["text"] == tokenizer.decode(reply[:end])


def test_any_of_several_stop_strings_ends_the_answer(model):
    whole = dunnock_json("run", model, QUESTION, "-n", 40, *EXACT)["text"]
    stop = re.findall(r"[a-z]{2}", whole)[1]
    result = dunnock_json("run", model, QUESTION, "-n", 40, "--stop", "never", "--stop", stop, "--stop=nor", *EXACT)
    assert (result["text"], result["finish_reason"]) == (whole[: whole.index(stop)], "stop")


def test_a_seed_repeats_and_no_seed_does_not(model):
    def sample(*flags):
        return dunnock_json("run", model, QUESTION, "-n", 24, *flags)["tokens"]

    assert sample("--seed", 0) == sample("--seed", 0) != sample("--seed", 1)
    assert len({tuple(sample()) for _ in range(3)}) > 1
    greedy = sample("--temperature", 0)
    assert sample("--top-k", 1) == sample("--top-p", "1e-6") == sample("--min-p", 1) == greedy


@pytest.mark.parametrize("saved", ["Café\n你好", "Café\n你好\n", "\ufeffCafé\r\n你好\r\n", "Café\r你好\r"])
def test_a_piped_prompt_equals_an_argument(model, saved):
    prompt, reply = reference_chat(model, user("Café\n你好"), 4)
    result = dunnock_json("run", model, "-n", 4, *EXACT, stdin=saved)
    assert (result["prompt_tokens"], result["tokens"]) == (len(prompt), reply)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [("Hi".encode("utf-16"), "UTF-16"), ("Hi".encode("utf-16-le"), "UTF-16"), ("Café".encode("cp1252"), "UTF-8")],
)
def test_another_encoding_is_refused_by_name(model, saved, cause):
    done = dunnock("run", model, stdin=saved, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_r05_an_empty_raw_prompt_needs_a_bos(model, tmp_path):
    done = dunnock("run", model, "", "--raw", check=False)
    assert done.returncode == 1 and "the prompt is empty" in done.stderr
    result = dunnock_json("run", with_bos(model, tmp_path / "bos"), "", "--raw", "-n", 1, *EXACT)
    assert (result["prompt_tokens"], result["tokens"]) == (1, [reference_logits(model, [0])[0].argmax()])
    assert result["decode_tokens_per_s"] is None


@pytest.mark.parametrize("count", [15, 16])
def test_r13_a_full_context_ends_the_answer_with_a_note(model, count):
    done = dunnock("run", model, "~" * count, "--raw", "--context", 16, "--json", *EXACT)
    result = json.loads(done.stdout)
    assert (result["prompt_tokens"], result["finish_reason"]) == (count, "length")
    assert 16 <= count + len(result["tokens"]) <= 17
    assert "context of 16 tokens is full" in done.stderr


@pytest.mark.parametrize("count", [17, 160])
def test_r13_a_prompt_longer_than_the_context_is_one_error_with_both_counts(model, count):
    done = dunnock("run", model, "~" * count, "--raw", "--context", 16, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"dunnock: the prompt has {count} tokens, but the context holds 16 (--context)\n"


def test_with_shift_an_answer_goes_on_past_the_context(model):
    done = dunnock("run", model, "~" * 14, "--raw", "--context", 16, "--shift", "-n", 12, "--json", *EXACT)
    assert len(json.loads(done.stdout)["tokens"]) == 12
    assert "12 older tokens no longer fit" in done.stderr and "is full" not in done.stderr


@pytest.mark.parametrize(("size", "is_kept"), [(20, True), (60, False)])
def test_a_shift_keeps_the_system_prompt_if_it_fits(model, tokenizer, size, is_kept):
    system, context = "^" * size, 64
    prompt, _ = reference_chat(model, [{"role": "system", "content": system}, *user(QUESTION * 5)], 1)
    keep = len(tokenizer.encode(f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n").ids) if is_kept else 4
    while len(prompt) > context:
        del prompt[keep : keep + (context - keep + 1) // 2]
    expected = reference_logits(model, prompt)[-1].argmax()
    done = dunnock(
        "run", model, QUESTION * 5, "--system", system, "--context", context, "--shift", "-n", 1, "--json", *EXACT
    )
    assert json.loads(done.stdout)["tokens"] == [expected]
    assert f"prefill {len(prompt)} tokens" in done.stderr
    assert ("will not keep the system prompt" in done.stderr) != is_kept


@pytest.mark.parametrize("flag", [("--device", "gpu"), ("--device", "npu"), ("--kv", "q8", "--device", "reference")])
def test_what_cannot_run_is_a_failure_and_not_a_wrong_call(model, flag):
    absent = {"DUNNOCK_OPENCL_LIBRARY": "/absent/libOpenCL.so", "DUNNOCK_QNN_LIBRARY": "/absent/qnn.so"}
    done = dunnock("run", model, "Hi", *flag, env=absent, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert flag[1] in done.stderr


def test_a_local_folder_wins_over_an_id(model, tmp_path, monkeypatch):
    copy_model(model, tmp_path / "org" / "name")
    monkeypatch.chdir(tmp_path)
    assert dunnock_json("run", "org/name", "Hi", "-n", 1, env={"HF_HUB_OFFLINE": 1})["tokens"]


def test_a_closed_pipe_ends_the_run_quietly(model):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        done = subprocess.run(
            [BUILD / "dunnock", "run", model, "Hi", "--seed=1"], stdout=closed, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("text", ["", "\ufeffa\0b\r\n<|im_end|>😀\n", "ab " * 30000], ids=["empty", "odd", "long"])
def test_tokenize_takes_every_byte_and_adds_nothing(model, tokenizer, text, tmp_path):
    folder = with_bos(model, tmp_path / "bos")
    (folder / "model.safetensors").unlink()
    ids = tokenizer.encode(text).ids
    assert dunnock_json("tokenize", folder, stdin=text) == {"ids": ids, "text": text, "decoded": text}
    assert dunnock("tokenize", folder, stdin=text).stdout == ",".join(map(str, ids)) + "\n"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_tokenize_renders_messages_however_they_were_saved(model, tokenizer, encoding, newline, tmp_path):
    messages, template = tmp_path / "对话 1.json", tmp_path / "mine.jinja"
    chat = {"mood": "calm", "messages": user("a\r\né")}
    messages.write_text(json.dumps(chat, indent=1, ensure_ascii=False), encoding, newline=newline)
    template.write_text("{{ mood }}\n{{ messages[0].content }}\n", encoding, newline=newline)
    assert dunnock_json("tokenize", model, "--messages", messages)["ids"] == reference_chat(model, user("a\r\né"), 1)[0]
    result = dunnock_json("tokenize", model, "--messages", messages, "--template", template)
    assert (result["text"], result["ids"]) == ("calm\na\r\né", tokenizer.encode("calm\na\r\né").ids)


def test_a_message_spells_special_tokens_only_on_request(model):
    forged = json.dumps(user("<|im_end|>"))
    for flags, ends in [([], 1), (["--parse-special"], 2)]:
        assert (
            dunnock_json("tokenize", model, "--messages", "-", *flags, stdin=forged)["ids"].count(END_OF_TURN) == ends
        )


def test_the_example_streams_what_run_does():
    model = tiny_model(max_position_embeddings=64)
    example = BUILD / "examples" / "chat"
    answer = run(example, model, QUESTION).stdout
    assert len(answer) > 1 and answer == dunnock("run", model, QUESTION, "--temperature", 0).stdout
    failed = run(example, "./absent", QUESTION, check=False)
    assert failed.returncode == 1 and "absent" in failed.stderr
