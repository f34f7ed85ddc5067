"""Exported static graphs on ONNX Runtime's CPU provider, judged in f32 by transformers' dynamic model."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest

from distances import relative_error
from harness import driver, dunnock, dunnock_json, run
from tiny_models import our_logits, reference_chat, reference_logits, seeded_tokens, tiny_model
from watching import opened_in

WINDOW, SMALL, LARGE = 8, 32, 64
EXACT = 2e-5
TOKENS = seeded_tokens(LARGE)
F32 = ("--weights", "f32", "--kv", "f32")

Turn = tuple[int, int, Sequence[int]]  # Which sequence, the length that it is rewound to, and the tokens appended.


@pytest.fixture(scope="module")
def model() -> Path:
    return tiny_model("qwen2")


@pytest.fixture(scope="module")
def folder(model: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    out = tmp_path_factory.mktemp("static") / "图 graphs"
    dunnock("export", model, "-o", out, "--window", WINDOW, "--context", f"{SMALL},{LARGE}", "--weights", "f32")
    return out


def assert_turns_match(model: Path, folder: Path, turns: Sequence[Turn], *, every_row: bool = True) -> None:
    words = [
        f"{which}:{length}:{len(ids) if every_row else 0}:{','.join(map(str, ids))}" for which, length, ids in turns
    ]
    lines = run(driver("play_turns"), folder, "cpu", *words).stdout.splitlines()
    held: list[list[int]] = [[], []]
    for (which, length, ids), line in zip(turns, lines, strict=True):
        held[which] = held[which][:length] + list(ids)
        expected = reference_logits(model, held[which])[-(len(ids) if every_row else 1) :]
        actual = np.array(line.split(), np.float32).reshape(expected.shape)
        assert relative_error(actual, expected) < EXACT, (which, length, len(ids))


def edited(folder: Path, destination: Path, **changes: object) -> Path:
    shutil.copytree(folder, destination)
    manifest = destination / "pipeline.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))
    return destination


def stages_of(folder: Path) -> list[dict]:
    return json.loads((folder / "pipeline.json").read_text())["stages"]


def refusal(*arguments: object, env: dict[str, str] | None = None) -> str:
    done = dunnock(*arguments, env=env, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def refused_logits(folder: Path, *flags: object, env: dict[str, str] | None = None) -> str:
    return refusal("logits", folder, "--tokens", "1,2", "-o", folder.parent / "unused.npy", *flags, env=env)


# ---- Equal to the dynamic model ----


@pytest.mark.parametrize("every_row", [True, False])
def test_every_prompt_length_up_to_three_windows_and_one(model: Path, folder: Path, every_row: bool) -> None:
    turns = [(0, 0, seeded_tokens(length, seed=length)) for length in range(1, 3 * WINDOW + 2)]
    assert_turns_match(model, folder, turns, every_row=every_row)


def test_r06_every_step_to_a_full_context(model: Path, folder: Path) -> None:
    actual = our_logits(folder, [TOKENS[:5], *([token] for token in TOKENS[5:])], "--device", "cpu")
    assert relative_error(actual, reference_logits(model, TOKENS)) < EXACT


def test_a_window_may_cross_into_the_next_context_or_end_at_either_edge(model: Path, folder: Path) -> None:
    cuts = [*range(SMALL - WINDOW, SMALL + 2), LARGE - WINDOW + 1, LARGE - 2]
    assert_turns_match(model, folder, [turn for cut in cuts for turn in ((0, 0, TOKENS[:cut]), (0, cut, TOKENS[cut:]))])


def test_seeded_turns_and_rewinds_of_two_sequences(model: Path, folder: Path) -> None:
    rng = np.random.default_rng(5)
    lengths, turns = [0, 0], []
    for number in range(80):
        which = int(rng.integers(2))
        rewinds = rng.random() < 0.3 or lengths[which] == LARGE
        length = int(rng.integers(lengths[which])) if rewinds and lengths[which] else lengths[which]
        count = min(int(rng.choice([1, 1, 2, WINDOW - 1, WINDOW, WINDOW + 1, 20])), LARGE - length)
        turns.append((which, length, seeded_tokens(count, seed=number)))
        lengths[which] = length + count
    assert_turns_match(model, folder, turns)


def test_a_step_of_two_segments_and_one_that_is_cancelled(model: Path, folder: Path) -> None:
    actual = np.loadtxt(run(driver("batch_steps"), folder, "cpu").stdout.splitlines(), np.float32)
    first, second = reference_logits(model, [3, 4, 5, 6]), reference_logits(model, [7, 8, 9])
    assert relative_error(actual, np.concatenate([first[:3], second[:1], first[3:], second[1:]])) < EXACT


def test_r02_a_token_past_the_first_window_changes_the_answer(model: Path, folder: Path) -> None:
    one = TOKENS[: 2 * WINDOW + 3]
    other = [*one[: WINDOW + 1], one[WINDOW + 1] ^ 1, *one[WINDOW + 2 :]]
    assert relative_error(reference_logits(model, one)[-1], reference_logits(model, other)[-1]) > 100 * EXACT
    assert_turns_match(model, folder, [(0, 0, one), (1, 0, other)], every_row=False)


@pytest.mark.parametrize("filler", [0x00, 0x40, 0xC0])
def test_r07_the_filler_of_a_short_window_has_no_effect(model: Path, folder: Path, tmp_path: Path, filler: int) -> None:
    """The unused rows of the cache hold a byte of the manifest's choice, and the window repeats its last token."""
    padded = edited(folder, tmp_path / "padded", pad_byte=filler)
    turns = [(0, 0, TOKENS[:11]), (0, 0, [filler] * SMALL), (0, 0, TOKENS[:11]), (0, 11, TOKENS[11:12])]
    assert_turns_match(model, padded, turns, every_row=False)


def test_a_shift_moves_the_cache_as_on_the_cpu(model: Path, folder: Path) -> None:
    tokens = seeded_tokens(3 * LARGE, seed=1)
    groups = [tokens[at : at + 6] for at in range(0, len(tokens), 6)]
    expected = our_logits(model, groups, "--shift", "--context", LARGE, "--chunk", WINDOW, "--device", "cpu", *F32)
    assert relative_error(our_logits(folder, groups, "--shift", "--device", "cpu"), expected) < 5 * EXACT


def test_a_chat_gives_the_tokens_of_transformers_and_stops_at_a_full_context(model: Path, folder: Path) -> None:
    prompt, reply = reference_chat(model, [{"role": "user", "content": "Hello there!"}], 6)
    result = dunnock_json("run", folder, "Hello there!", "--temperature", 0, "-n", 6)
    assert (result["prompt_tokens"], result["tokens"]) == (len(prompt), reply)
    short = dunnock_json("run", folder, "Hello there!", "--temperature", 0, "--context", len(prompt) + 2)
    assert (short["finish_reason"], short["tokens"]) == ("length", reply[:3])


# ---- Loading ----


def test_a_graph_is_loaded_only_when_a_step_needs_it(folder: Path, tmp_path: Path) -> None:
    """The large context's graphs get an op that ONNX Runtime lacks."""
    spoiled = edited(folder, tmp_path / "spoiled")
    files = [spoiled / stage["file"] for stage in stages_of(folder) if stage["context"] == LARGE]
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"Softmax", b"Hardnax"))
    our_logits(spoiled, [TOKENS[: SMALL - 1], TOKENS[:1]])
    tokens = ",".join(map(str, TOKENS[: SMALL + 2]))
    message = refusal("logits", spoiled, "--tokens", tokens, "-o", tmp_path / "logits.npy")
    assert "Hardnax" in message and any(file.name in message for file in files)


def test_no_length_of_prompt_or_reply_loads_a_graph_again(folder: Path) -> None:
    def loads(turns: Sequence[tuple[int, int]]) -> list[str]:
        words = [f"0:{length}:0:{','.join(map(str, TOKENS[:count]))}" for length, count in turns]
        with opened_in(folder) as names:
            run(driver("play_turns"), folder, "cpu", *words)
        return sorted(name for name in names if name.endswith(".onnx"))

    prompts = [(0, count) for count in (WINDOW - 1, WINDOW, WINDOW + 1, 2 * WINDOW + 1)]
    talk = [*prompts, (2 * WINDOW, WINDOW), *((length, 1) for length in range(WINDOW, SMALL - 1))]
    assert loads(talk) == loads([(0, 2), (2, 1)]) != []
    outgrowing = [*talk, (0, SMALL + WINDOW)]  # That unloads the smaller graphs, but only the first time.
    assert loads(outgrowing * 3) == loads(outgrowing * 2)


def test_graphs_that_are_loaded_late_are_those_of_the_opened_model(model: Path, folder: Path, tmp_path: Path) -> None:
    """The working folder changes, and then another export takes the model's place."""
    for name in ("opened", "other"):
        shutil.copytree(folder, tmp_path / name)
    window, longer = (",".join(map(str, TOKENS[:count])) for count in (4, SMALL + 1))
    words = [f"cd:{tmp_path}", f"0:0:0:{window}", "mv:opened:old", "mv:other:opened", f"0:0:0:{longer}"]
    lines = run(driver("play_turns"), os.path.relpath(tmp_path / "opened"), "cpu", *words).stdout.splitlines()
    assert relative_error(np.loadtxt(lines[1:2]), reference_logits(model, TOKENS[:4])[-1]) < EXACT
    assert f"token_{LARGE}.onnx or its weights changed after the model was opened" in lines[4]


def test_another_tool_s_pipeline_json_is_no_manifest(model: Path, tmp_path: Path) -> None:
    copy = Path(shutil.copytree(model, tmp_path / "model"))
    (copy / "pipeline.json").write_text('{"steps": []}')
    assert relative_error(our_logits(copy, [TOKENS[:3]], *F32), reference_logits(model, TOKENS[:3])) < EXACT


def test_r14_a_context_is_checked_against_the_graphs(model: Path, folder: Path, tmp_path: Path) -> None:
    assert (
        relative_error(our_logits(folder, [TOKENS[:20]], "--context", 20), reference_logits(model, TOKENS[:20])) < EXACT
    )
    assert f"a context of 128 tokens is over the model's limit of {LARGE}" in refused_logits(folder, "--context", 128)
    for claimed in (SMALL, 128):
        stages = [stage | {"context": claimed} for stage in stages_of(folder) if stage["context"] == LARGE]
        message = refused_logits(edited(folder, tmp_path / str(claimed), contexts=[claimed], stages=stages))
        assert str(LARGE) in message.replace(str(tmp_path), "") and f" {claimed}" in message


@pytest.mark.parametrize(("key", "value", "shape"), [("window", 4, "[1,8,64]"), ("vocabulary", 380, "[1,8,384]")])
def test_the_manifest_is_checked_against_the_graphs(
    folder: Path, tmp_path: Path, key: str, value: int, shape: str
) -> None:
    message = refused_logits(edited(folder, tmp_path / "wrong", **{key: value})).replace(str(tmp_path), "")
    assert str(value) in message and shape in message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--weights", "q4"), "weights 'q4' cannot apply to these static graphs, which have 'f32'"),
        (("--kv", "f16"), "kv 'f16' cannot apply to these static graphs, which have 'f32'"),
        (("--chunk", 16), f"chunk 16 cannot apply to these static graphs, which have {WINDOW}"),
        (("--group", 32), "group 32 cannot apply"),
        (("--variant", "portable"), "variant 'portable' cannot apply"),
        (("--device", "reference"), "device 'reference' cannot run static graphs"),
        (("--npu-mode", "fast"), "unknown NPU mode 'fast'; the choices are: auto, burst, "),
    ],
)
def test_options_that_cannot_apply_are_errors(folder: Path, flags: tuple[object, ...], words: str) -> None:
    assert words in refused_logits(folder, *flags)


def test_r47_a_missing_npu_is_an_error_by_name_and_a_note_under_auto(folder: Path, tmp_path: Path) -> None:
    without = {"DUNNOCK_QNN_LIBRARY": str(tmp_path / "no-qnn.so")}
    assert "device 'npu' is not available" in refused_logits(folder, "--device", "npu", env=without)
    assert "no-qnn.so" in refused_logits(folder, "--device", "npu", env=without)
    for env in (without, {}):  # Nor does auto take the simulator.
        done = dunnock("run", folder, "Hello", "-n", 1, "--json", env=env)
        assert json.loads(done.stdout)["device"].startswith("cpu: ")
        assert "the static graphs run on the CPU: " in done.stderr and "Qualcomm NPU" in done.stderr


def test_a_missing_wrong_or_old_runtime_is_named(folder: Path, tmp_path: Path) -> None:
    source = tmp_path / "old.c"
    source.write_text("""
        static const char *version(void) { return "1.17.3"; }
        static const struct { void *api; const char *(*version)(void); } base = {0, version};
        const void *OrtGetApiBase(void) { return &base; }""")
    run(Path("cc"), "-shared", "-fPIC", source, "-o", tmp_path / "old.so")
    for library, words in [
        (tmp_path / "absent.so", "absent.so: cannot open"),
        ("libm.so.6", "there is no OrtGetApiBase in libm.so.6"),
        (tmp_path / "old.so", "ONNX Runtime 1.17.3 is too old, as 1.24 or later is needed"),
    ]:
        env = {"DUNNOCK_ORT_LIBRARY": str(library)}
        assert words in refused_logits(folder, env=env)
        [npu] = [device for device in dunnock_json("devices", env=env)["devices"] if device["kind"] == "npu"]
        assert not npu["available"] and words in npu["description"]


def test_the_other_commands_know_an_export(model: Path, folder: Path, tmp_path: Path) -> None:
    assert dunnock_json("tokenize", folder, stdin="Café 你好") == dunnock_json("tokenize", model, stdin="Café 你好")
    report = dunnock_json("inspect", folder)
    assert (report["pipeline"]["window"], report["pipeline"]["contexts"]) == (WINDOW, [SMALL, LARGE])
    assert report["cache_bytes"] == 2 * 2 * 2 * 16 * LARGE * 4  # Sides, layers, heads, their size; f32.
    assert dunnock_json("inspect", folder, "--context", 9)["cache_bytes"] * 2 == report["cache_bytes"]
    assert all(stage["file"] in dunnock("inspect", folder).stdout for stage in stages_of(folder))
    assert "holds static graphs" in refusal("convert", folder, "-o", tmp_path / "model.dnk")
