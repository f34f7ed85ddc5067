"""`dunnock run --json-schema`."""

import json

import pytest
from jsonschema import validate

from harness import dunnock, dunnock_json
from sample_schemas import record, some, text
from tiny_models import tiny_model

SCHEMA = record(naïve=some({"enum": ["é", 2]}, 2, 2), word=text(3))


def ask(*words, **more):
    return dunnock("run", tiny_model(), "Hello", "--threads", 1, "--seed", 1, "--json-schema", *words, **more)


def test_a_schema_is_read_however_it_was_saved(tmp_path):
    source = json.dumps(SCHEMA, indent=2, ensure_ascii=False)
    (tmp_path / "windows.json").write_bytes(("\ufeff" + source.replace("\n", "\r\n")).encode())
    answer = ask(tmp_path / "windows.json").stdout
    validate(json.loads(answer), SCHEMA)
    assert ask("-", stdin=source).stdout == answer


def test_a_resumed_conversation_takes_a_schema(tmp_path):
    saved = tmp_path / "talk"
    dunnock("run", tiny_model(), "Hello", "-n", 4, "--seed", 1, "--save", saved)
    words = ["run", tiny_model(), "Again", "--seed", 1, "--resume", saved, "--json-schema", "-"]
    result = dunnock_json(*words, stdin='{"type": "boolean"}')
    assert result["text"] in ("true", "false") and result["finish_reason"] == "stop" and result["reused_tokens"] > 0


def test_an_answer_that_is_cut_short_gets_a_note():
    assert "its JSON may be unfinished" in ask("-", "-n", 2, stdin=json.dumps(SCHEMA)).stderr


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('{"items": {"not": {}}}', "'not' at #/items"),
        ("", "invalid JSON"),
        ('{"maximum": 18446744073709551615}', "too big integer"),
        ('{"type": "null", "type": 1}', "duplicate"),
    ],
)
def test_a_bad_schema_is_refused_with_its_file(tmp_path, source, words):
    (tmp_path / "bad.json").write_text(source)
    done = ask(tmp_path / "bad.json", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "bad.json: " in done.stderr and words in done.stderr


def test_standard_input_is_not_both_the_schema_and_the_prompt():
    done = dunnock("run", tiny_model(), "--json-schema", "-", stdin="{}", check=False)
    assert done.returncode == 2 and "the prompt must be an argument" in done.stderr


def test_a_stop_string_cannot_cut_the_json_unnoticed():
    done = ask("-", "--stop", ",", stdin=json.dumps(SCHEMA), check=False)
    assert (done.returncode, done.stdout) == (2, "") and "--stop could only cut short" in done.stderr
