"""What a refusal may cost, and how jobs grow. bench/limits.py times the same tables."""

import json

import pytest

from harness import BUILD
from limits_growth import GROWTHS, converse
from limits_inputs import EXACTLY, llama, write
from limits_jobs import MIB, Job, measure
from limits_refusals import REFUSALS

pytestmark = pytest.mark.unsanitized  # They reserve terabytes, and keep freed memory.
PROGRAM = BUILD / "dunnock"


def cases(rows):
    return [pytest.param(row, id=row.name, marks=[pytest.mark.slow] * row.is_big) for row in rows]


@pytest.mark.parametrize("row", cases(REFUSALS))
def test_input_past_a_limit_is_refused_by_name_under_a_memory_cap(row, tmp_path):
    outcome = measure(PROGRAM, row.make(tmp_path), row.cap_mib * MIB)
    assert outcome.status in (1, 2) and row.words in outcome.error and "out of memory" not in outcome.error


@pytest.mark.parametrize("row", cases(row for row in REFUSALS if row.at_limit))
def test_input_at_the_limit_is_not(row, tmp_path):
    outcome = measure(PROGRAM, row.at_limit(tmp_path))
    assert outcome.status in (0, 1) and row.words not in outcome.error


@pytest.mark.parametrize(
    ("rules", "fits"),
    [
        ({}, False),
        ({"normalizer": {"type": "Strip"}}, True),
        (
            {
                "pre_tokenizer": {
                    "type": "Sequence",
                    "pretokenizers": [{"type": "WhitespaceSplit"}, {"type": "ByteLevel"}],
                }
            },
            True,
        ),
        ({"added_tokens": [{"content": "<|im_end|>", "special": True, "rstrip": True}]}, True),
    ],
)
def test_a_long_prompt_is_not_refused_by_its_size_if_the_tokenizer_drops_text(rules, fits, tmp_path):
    path = llama(tmp_path) / "tokenizer.json"
    write(path, json.loads(path.read_text()) | rules)
    prompt = write(tmp_path / "prompt", "a<|im_end|>" + " " * 3 * MIB)
    outcome = measure(PROGRAM, Job(("run", path.parent, "--raw", "-n", 1, *EXACTLY), prompt))
    assert outcome.status == 0 if fits else f"of {3 * MIB + 11} bytes, has at least 65536 tokens" in outcome.error


def test_the_cap_holds(tmp_path):
    row = next(row for row in REFUSALS if row.name == "template's output")
    assert "out of memory" in measure(PROGRAM, row.make(tmp_path), 32 * MIB).error


@pytest.mark.slow
@pytest.mark.parametrize("row", GROWTHS, ids=lambda row: row.name)
def test_memory_grows_no_faster_than_the_job(row, tmp_path):
    """From 3 to 10 times the size, a line gains 3.5 times what it does from 1 to 3, and a parabola 11 times."""
    peaks = []
    for scale in (1, 3, 10):
        (folder := tmp_path / str(scale)).mkdir()
        outcome = measure(PROGRAM, row.make(folder, scale * row.size))
        assert outcome.status == 0, outcome.error
        peaks.append(outcome.peak_bytes)
    assert peaks[2] - peaks[1] < 6 * (peaks[1] - peaks[0]) + 8 * MIB


def test_the_last_turn_of_a_long_chat_runs_as_few_tokens_as_the_second(tmp_path):
    evaluated = []
    job = Job(("serve", llama(tmp_path), *EXACTLY), client=lambda post: evaluated.extend(converse(post, 100)))
    assert measure(PROGRAM, job).status == 0
    assert evaluated[1:] == [evaluated[1]] * 99 and evaluated[1] < 2 * evaluated[0]
