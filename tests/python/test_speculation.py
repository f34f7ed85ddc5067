"""`run --draft`: the tokens are those without it, on each back end."""

import re

import pytest

import genai_pipelines
import opencl
from harness import dunnock, dunnock_json
from tiny_families import tiny_family
from tiny_models import reference_chat, tiny_model

F32 = ("--weights", "f32", "--kv", "f32", "--device", "cpu", "--threads", 1)
SAMPLERS = (("--temperature", 0), ("--temperature", 0.2, "--seed", 3))


def packed(model, tmp_path):
    """The model itself at 8 bits is a cheap draft that is mostly right."""
    dunnock("convert", model, "-o", tmp_path / "draft.dnk", "--weights", "q8")
    return tmp_path / "draft.dnk"


def guesses(words, draft, env=None):
    """Asserts that the draft changes no token, and gives how many guesses were made and held, over both samplers."""
    guessed = accepted = 0
    for sampler in SAMPLERS:
        plain, fast = (dunnock_json("run", *words, *sampler, "--draft", choice, env=env) for choice in ("none", draft))
        assert (fast["tokens"], fast["text"], plain["guessed_tokens"]) == (plain["tokens"], plain["text"], 0)
        guessed, accepted = guessed + fast["guessed_tokens"], accepted + fast["accepted_tokens"]
    return guessed, accepted


def test_a_drafted_answer_equals_transformers(tmp_path):
    model = tiny_model()
    words = ("run", model, "Hello", "-n", 40, "--temperature", 0, *F32, "--draft", packed(model, tmp_path))
    result = dunnock_json(*words)
    assert result["tokens"] == reference_chat(model, [{"role": "user", "content": "Hello"}], 40)[1]
    shown = re.search(r"(\d+) of (\d+) guesses held\]", dunnock(*words).stderr)
    assert 10 < result["accepted_tokens"] == int(shown[1]) <= int(shown[2]) == result["guessed_tokens"]


@pytest.mark.parametrize("back_end", ["cpu", "static", pytest.param("gpu", marks=pytest.mark.slow)])
def test_tokens_are_unchanged_across_rings_contexts_and_shifts(back_end, tmp_path):
    model = source = tiny_family("gemma2")
    if back_end == "static":
        model = tmp_path / "graphs"
        dunnock("export", source, "-o", model, "--window", 8, "--context", "32,96", "--weights", "f32")
    words = (model, "Once upon a time", "--raw", "-n", 150, "--chunk", 8, "--context", 96, "--shift", *F32)
    env = None
    if back_end == "gpu":
        words, env = (*words, "--device", "gpu"), opencl.environment("intel")
    for draft in ("lookup", packed(source, tmp_path)):
        guessed, accepted = guesses(words, draft, env)
        assert 0 < accepted < guessed, draft


@pytest.mark.parametrize(("flavour", "logits"), [("A", "float"), ("B", "float"), ("C", "float"), ("B", "last")])
def test_other_tools_pipelines_check_guesses_unless_they_give_one_row(flavour, logits, tmp_path):
    recipe = genai_pipelines.Recipe(flavour, context=40, logits=logits)
    folder = genai_pipelines.write_pipeline(tmp_path / "foreign", recipe)
    genai_pipelines.write_tokenizer(folder)
    draft = packed(genai_pipelines.write_checkpoint(tmp_path / "checkpoint"), tmp_path)
    guessed, accepted = guesses((folder, "abc", "--raw", "--device", "cpu", "--threads", 1), draft)
    assert guessed == 0 if logits == "last" else accepted > 10


def test_a_draft_that_cannot_serve_is_named(tmp_path):
    other = genai_pipelines.write_checkpoint(tmp_path / "checkpoint")
    for draft, cause in ((other, "the draft model has another vocabulary"), (tmp_path / "lokup", "--draft: cannot")):
        done = dunnock("run", tiny_model(), "Hello", "--draft", draft, check=False)
        assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr
