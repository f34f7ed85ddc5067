"""GenAI's decoder-pipelines on the static back end, judged by the dynamic model with the same weights."""

import functools
import json
import random
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T

import genai_pipelines as pipelines
import stock_genai
from genai_pipelines import QNN, VOCABULARY, Recipe, edit_config, write_pipeline, write_probe
from harness import driver, dunnock, dunnock_json, run, shared_data

W, C = Recipe.window, Recipe.context
TOKENS = random.Random(1).choices(range(1, 256), k=64)
EXACT = 2e-5


@dataclass
class Turn:
    """Rewinds to `length`, appends, and gives the logits of the last `rows` tokens; with 0, those of a plain append."""

    length: int
    tokens: Sequence[int]
    rows: int = 0
    sequence: int = 0


def play(model: Path, turns: Sequence[Turn], device: str = "cpu") -> list[np.ndarray | str]:
    return _play(model, device, *(f"{t.sequence}:{t.length}:{t.rows}:{','.join(map(str, t.tokens))}" for t in turns))


@functools.cache
def _play(model: Path, device: str, *turns: str) -> list[np.ndarray | str]:
    lines = run(driver("play_turns"), model, device, *turns).stdout.splitlines()
    lines = [line for line in lines if "LIBNATIVE" not in line]  # The simulator's greeting.
    assert len(lines) == len(turns)
    return [
        line if line.startswith("error") else np.array(line.split(), "f4").reshape(-1, VOCABULARY) for line in lines
    ]


@pytest.fixture(scope="module")
def dynamic(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return pipelines.write_checkpoint(tmp_path_factory.mktemp("dynamic") / "model")


def assert_like_dynamic(model: Path, dynamic: Path, turns: Sequence[Turn], limit: float = EXACT, device: str = "cpu"):
    for turn, actual, expected in zip(
        turns, play(model, turns, device), play(dynamic, turns, "reference"), strict=True
    ):
        assert not isinstance(actual, str), (turn, actual)
        error = float(np.abs(actual - expected).max() / np.abs(expected).max())
        assert error <= limit, turn


def seeded_turns(context: int, count: int = 40) -> list[Turn]:
    """Two sequences take turns to grow, by a token or by many, and to go back. Token 0, the pad, is frequent."""
    rng, lengths, turns = random.Random(2), [0, 0], []
    for _ in range(count):
        sequence = rng.randrange(2)
        length = lengths[sequence]
        if length == context or rng.random() < 0.3:
            length = rng.randrange(max(length, 1))
        size = min(rng.choice([1, 1, 2, 3, W - 1, W, W + 1, 2 * W + 2, context]), context - length)
        tokens = [rng.choice([0, rng.randrange(VOCABULARY), rng.randrange(VOCABULARY)]) for _ in range(size)]
        turns.append(Turn(length, tokens, rng.choice([0, 0, size, rng.randint(1, size)]), sequence))
        lengths[sequence] = length + size
    return turns


def failure(model: Path, *flags: str | int) -> str:
    done = dunnock("logits", model, "--tokens", "1,2,3", "-o", model / "out.npy", *flags, check=False)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("recipe", [Recipe("A", cache=T.UINT8), Recipe("C", ids=T.INT64)], ids="AC")
def test_a_right_aligned_pipeline_gets_exactly_these_inputs(recipe: Recipe, tmp_path: Path):
    t = TOKENS
    probe = write_probe(tmp_path / "probe", replace(recipe, window=5, context=12))
    prompt, token, short, back = play(probe, [Turn(0, t[:8], 8), Turn(8, t[8:9]), Turn(9, t[9:11]), Turn(1, t[20:22])])

    def fed(row: np.ndarray, size: int) -> list[list[int]]:
        return [part.tolist() for part in np.split(row[: 2 * size + 12].astype(int) - 1, [size, 2 * size])]

    assert fed(prompt[0], 5) == fed(prompt[2], 5) == [[0, 0, *t[:3]], [0, 0, 0, 1, 2], [0] * 9 + [1] * 3]
    assert fed(prompt[3], 5) == fed(prompt[7], 5) == [t[3:8], [3, 4, 5, 6, 7], [0] * 4 + [1] * 8]
    assert fed(token[0], 1) == [[t[8]], [8], [0] * 3 + [1] * 9]
    assert fed(short[0], 5) == [t[6:11], [6, 7, 8, 9, 10], [0] + [1] * 11]
    assert fed(back[0], 5) == [[0, 0, t[0], *t[20:22]], [0, 0, 0, 1, 2], [0] * 9 + [1] * 3]


CASES = {
    "A": (Recipe("A"), EXACT),
    "A, uint8, five stages": (Recipe("A", cache=T.UINT8, staged=True), 0.1),
    "A, one row": (Recipe("A", logits="last", ids=T.INT64), EXACT),
    "A, a context under two windows": (Recipe("A", context=7), EXACT),
    "B": (Recipe("B"), EXACT),
    "B, as Olive's": (Recipe("B", staged=True, ids=T.INT64), EXACT),
    "B, one row": (Recipe("B", logits="last"), EXACT),
    "B, by the mask": (Recipe("B", by_mask=True), EXACT),
    "C": (Recipe("C"), EXACT),
    "C, five stages, one row": (Recipe("C", staged=True, logits="last"), EXACT),
    "C, half": (Recipe("C", cache=T.FLOAT16, logits="half"), 3e-3),
    "C, uint8": (Recipe("C", cache=T.UINT8), 0.1),
    "C, uint16 logits": (Recipe("C", logits="uint16"), 2e-4),
}


@pytest.mark.parametrize("case", CASES)
def test_a_flavour_equals_the_dynamic_model_through_turns_and_rewinds(case: str, dynamic: Path, tmp_path: Path):
    recipe, limit = CASES[case]
    context = recipe.context
    prompts = [Turn(0, TOKENS[:n], n % 2 * n) for n in (*range(1, min(context, 2 * W + 2)), context - 1, context)]
    to_the_end = [Turn(0, TOKENS[:5])] + [Turn(n, [TOKENS[n]]) for n in range(5, context)]  # R06
    from_the_end = [Turn(context - n, TOKENS[30 : 30 + n], n) for n in range(1, min(context, W + 3))]
    turns = prompts + to_the_end + from_the_end + seeded_turns(context)
    assert_like_dynamic(write_pipeline(tmp_path / "model", recipe), dynamic, turns, limit)


def test_a_uint8_cache_holds_the_same_codes_however_the_text_came(tmp_path: Path):
    """The loose limit of a uint8 cache could hide a wrong row. Against itself, it needs none."""
    model = write_pipeline(tmp_path / "model", Recipe("A", cache=T.UINT8))
    detour = [Turn(0, TOKENS[:9] + TOKENS[40:54]), Turn(9, TOKENS[9:11]), Turn(11, TOKENS[11:12])]
    whole, *_, pieces = play(model, [Turn(0, TOKENS[:C], C - 12), *detour, Turn(12, TOKENS[12:C], C - 12)])
    np.testing.assert_allclose(pieces, whole, atol=1e-4)


@pytest.mark.parametrize("flavour", "ABC")
def test_r07_the_filler_does_not_matter_even_if_the_text_holds_it(flavour: str, dynamic: Path, tmp_path: Path):
    for pad in (TOKENS[0], TOKENS[10], VOCABULARY + 5):
        model = write_pipeline(tmp_path / str(pad), Recipe(flavour, pad=pad))
        assert_like_dynamic(model, dynamic, [Turn(0, TOKENS[:11]), Turn(11, [TOKENS[0]]), Turn(0, TOKENS[:3], 3)])


@pytest.mark.parametrize("flavour", "ABC")
def test_a_full_context_refuses_more_and_a_failed_step_loses_nothing(flavour: str, dynamic: Path, tmp_path: Path):
    model = write_pipeline(tmp_path / "model", Recipe(flavour, staged=True))
    embedding = onnx.load(model / "embedding.onnx")
    table = embedding.graph.initializer[0]
    table.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(table)[:256], table.name))
    onnx.save(embedding, model / "embedding.onnx")  # So token 260 fails, once the cache has been rewound for it.

    turns = [Turn(0, TOKENS[:C]), Turn(C, [1]), Turn(C - 2, [1, 260]), Turn(C - 2, [2]), Turn(9, [3, 260])]
    turns += [Turn(9, TOKENS[:2], 2)]
    actual, expected = play(model, turns), play(dynamic, turns, "reference")
    assert f"context of {C}" in actual[1]
    assert "embedding" in actual[2]
    assert "embedding" in actual[4]
    for i in (0, 3, 5):
        np.testing.assert_allclose(actual[i], expected[i], atol=1e-4)


@pytest.mark.parametrize("flavour", "ABC")
@pytest.mark.parametrize("claimed", [32, 128])
def test_r14_a_context_that_the_graphs_lack_is_refused_with_both_numbers(flavour: str, claimed: int, tmp_path: Path):
    model = write_pipeline(tmp_path / "model", Recipe(flavour, context=64))
    message = failure(edit_config(model, lambda model, *_: model.update(context_length=claimed)))
    assert str(claimed) in message.replace(str(tmp_path), "")
    assert "64" in message.replace(str(tmp_path), "")


def test_a_cache_of_open_length_is_as_long_as_the_context_asked_for(dynamic: Path, tmp_path: Path):
    model = write_pipeline(tmp_path / "model", Recipe("B", staged=True))  # Its RoPE tables refuse a cache over C.
    edit_config(model, lambda model, *_: model.update(context_length=131072))
    for context in (3, C):
        dunnock("logits", model, "--tokens", "4,5;6", "-o", tmp_path / "out.npy", "--context", context)
        expected = play(dynamic, [Turn(0, [4, 5, 6], 3)], "reference")[0]
        np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-4)


@pytest.mark.parametrize(("flavour", "rows"), [("A", (C - W) + (C - 1)), ("B", 9), ("C", 2 * C)])
def test_inspect_counts_the_cache_that_a_sequence_gets(flavour: str, rows: int, tmp_path: Path):
    report = dunnock_json("inspect", write_pipeline(tmp_path / "model", Recipe(flavour, staged=True)), "--context", 9)
    assert report["cache_bytes"] == 2 * pipelines.LAYERS * pipelines.KV_HEADS * pipelines.HEAD_SIZE * rows * 4


@pytest.mark.parametrize("flavour", "ABC")
def test_verify_finds_the_same_rows_after_windows_as_after_single_tokens(flavour: str, tmp_path: Path):
    assert 0 < dunnock_json("verify", write_pipeline(tmp_path / "model", Recipe(flavour)))["cache_error"] < EXACT


@pytest.mark.parametrize("flavour", "BC")
def test_stock_genai_takes_these_pipelines_and_generates_what_we_do(flavour: str, tmp_path: Path):
    model = write_pipeline(tmp_path / "model", Recipe(flavour, staged=True))
    pipelines.write_tokenizer(model)
    prompt = dunnock_json("tokenize", model, stdin="A hedge.")["ids"]
    ours = dunnock_json("run", model, "A hedge.", "--raw", "-n", 10, "--temperature", 0)
    assert len(ours["tokens"]) == 10
    assert ours["tokens"] == stock_genai.greedy(model, prompt, 10)


def test_integer_logits_with_no_scale_are_noted_or_refused(tmp_path: Path):
    model = write_pipeline(tmp_path / "model", Recipe("C", staged=True, logits="cast"))
    assert "with no scale" in dunnock("logits", model, "--tokens", "1,2", "-o", tmp_path / "out.npy").stderr

    dequantizer = onnx.load(model / "dequantizer.onnx")
    dequantizer.graph.node[0].attribute[0].i = dequantizer.graph.output[0].type.tensor_type.elem_type = T.UINT16
    onnx.save(dequantizer, model / "dequantizer.onnx")
    assert "stage 'dequantizer': 'logits' is UINT16, and the graph does not show its scale" in failure(model)


# ---- The NPU ----


@pytest.fixture(scope="module")
def compiled(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Five stages. The prompt's and the token's are EPContext models, and no provider is named."""
    model = write_pipeline(tmp_path_factory.mktemp("compiled") / "model", Recipe("C", staged=True))
    for stage in ("prompt", "token"):
        pipelines.compile_stage(model, stage)
    return model


def test_compiled_stages_run_on_the_simulator(compiled: Path, dynamic: Path):
    turns = [Turn(0, TOKENS[:8], 8), Turn(8, TOKENS[8:9]), Turn(9, TOKENS[9:12]), Turn(6, TOKENS[20:21])]
    assert_like_dynamic(compiled, dynamic, turns, 0.02, device="npu")


def test_the_cpu_refuses_a_compiled_stage_by_name(compiled: Path):
    message = failure(compiled, "--device", "cpu")
    assert "prompt_ctx.onnx is compiled for Qualcomm's NPU, so only device 'npu' can run it" in message


def test_a_compiled_stage_may_keep_nodes_on_the_cpu_as_olive_s_do(dynamic: Path, tmp_path: Path):
    model = write_pipeline(tmp_path / "model", Recipe("B"))
    for name in ("prompt", "token"):
        pipelines.compile_head(model, name)
    assert_like_dynamic(model, dynamic, [Turn(0, TOKENS[:8], 8), Turn(8, TOKENS[8:9])], 0.02, device="npu")
    notes = dunnock("logits", model, "--tokens", "1", "-o", tmp_path / "out.npy", "--device", "npu").stderr
    assert re.search(r"stage 'token' was compiled with \d+ of its nodes left to the CPU", notes)


def test_the_npu_refuses_a_pipeline_that_gives_it_nothing(tmp_path: Path):
    assert "no stage" in failure(write_pipeline(tmp_path / "model", Recipe("C")), "--device", "npu")


def test_options_that_name_files_never_reach_qnn(dynamic: Path, tmp_path: Path):
    out = tmp_path / "out"
    out.mkdir()
    options = {"backend_path": str(tmp_path / "libQnnHtp.so"), "htp_performance_mode": "burst"}
    options |= {"profiling_level": "basic", "profiling_file_path": str(out / "profile.csv")}
    options |= {"dump_json_qnn_graph": "1", "json_qnn_graph_dir": str(out)}
    session = {
        "provider_options": [{"QNN": options}],
        "ep.context_enable": "1",
        "ep.context_file_path": f"{out}/c.onnx",
    }
    model = write_pipeline(tmp_path / "model", Recipe("C", staged=True))
    edit_config(model, lambda model, decoder, stages: stages["token"].update(session_options=session))
    done = dunnock("logits", model, "--tokens", "7", "-o", tmp_path / "out.npy", "--device", "npu")
    assert "the provider option 'profiling_file_path' is ignored" in done.stderr
    assert not list(out.iterdir())
    error = np.abs(np.load(tmp_path / "out.npy") - play(dynamic, [Turn(0, [7])], "reference")[0]).max()
    assert 1e-4 < error < 0.1  # Half precision shows that the stage was QNN's.


def test_a_binary_outside_the_folder_is_refused(compiled: Path, tmp_path: Path):
    model = Path(shutil.copytree(compiled, tmp_path / "model"))
    binary = next(model.glob("token*.bin"))
    binary.symlink_to(binary.rename(tmp_path / "elsewhere.bin"))
    assert "leads out of the model's folder" in failure(model, "--device", "npu")


# ---- genai_config.json ----


@pytest.fixture(scope="module")
def staged(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_pipeline(tmp_path_factory.mktemp("staged") / "model", Recipe("C", staged=True))


def test_every_spelling_of_the_stages_runs_in_its_order(staged: Path, dynamic: Path, tmp_path: Path):
    spellings = (
        lambda model, decoder, stages: decoder.update(pipeline=stages),
        lambda model, decoder, stages: decoder.update(pipeline=[{name: stage} for name, stage in stages.items()]),
        lambda model, decoder, stages: decoder.update(session_options=QNN),
    )
    for i, spelling in enumerate(spellings):
        model = edit_config(Path(shutil.copytree(staged, tmp_path / f"模型 {i}")), spelling)
        config = model / "genai_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()), indent=1), "utf-8-sig", newline="\r\n")
        assert_like_dynamic(model, dynamic, [Turn(0, TOKENS[:7], 7), Turn(7, [1])])


def test_sorted_stages_are_refused_for_their_order(staged: Path, tmp_path: Path):
    config = Path(shutil.copytree(staged, tmp_path / "model")) / "genai_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()), sort_keys=True))
    assert "stages run in the order in which the manifest has them" in failure(config.parent)


def qnn(**options: object) -> dict:
    return {"provider_options": [{"qnn": options}]}


REFUSALS = [
    ("model", {"type": "llama"}, "model.type"),
    ("model", {"vision": {}}, "model.vision"),
    ("model", {"context_length": (1 << 24) + 1}, "model.context_length must be a whole number from 2 to 16777216"),
    ("model", {"vocab_size": "272"}, "model.vocab_size must be"),
    ("model", {"vocab_size": 300}, "300"),
    ("decoder", {"num_hidden_layers": 1025}, "num_hidden_layers must be a whole number from 1 to 1024"),
    ("decoder", {"num_hidden_layers": 3}, "past_key_values.2.key"),
    ("decoder", {"num_hidden_layers": 1}, "past_key_values.1.key"),
    ("decoder", {"head_size": 8}, "past_key_values.0.key"),
    ("decoder", {"pipeline": []}, "model.decoder.pipeline has no stage"),
    ("decoder", {"pipeline": {f"s{i}": {"filename": "a"} for i in range(257)}}, "limit of 256 stages"),
    ("decoder", {"shared_initializers": [{}]}, "shared_initializers"),
    ("decoder", {"inputs": {"past_names": "past_%d"}}, "inputs.past_names"),
    ("decoder", {"inputs": {"past_key_names": "%s%n"}}, "inputs.past_key_names must be"),
    ("decoder", {"inputs": {"attention_mask": "mask"}}, "inputs.attention_mask: no stage takes 'mask'"),
    ("decoder", {"session_options": {"custom_ops_library": "ops.so"}}, "custom_ops_library"),
    ("window", {"window_size": 0}, "sliding_window.window_size must be"),
    ("window", {"window_size": 4}, "Got: 4 Expected: 5"),
    ("window", {"alignment": "centre"}, "sliding_window.alignment must be"),
    ("window", {"alignment": "left", "slide_key_value_cache": True}, "sliding_window.slide_key_value_cache"),
    ("window", {"slide_inputs": False}, "sliding_window.slide_inputs"),
    ("window", {"layers": [0]}, "sliding_window.layers"),
    ("stage", {"filename": "../token.onnx"}, "stage 'token': '../token.onnx' is not a file name inside"),
    ("stage", {"filename": "absent.onnx"}, "absent.onnx"),
    ("stage", {"run_on_prompt": 0}, "stage 'token': run_on_prompt must be true or false"),
    ("stage", {"output_names_forwarder": {}}, "'hidden'"),
    ("stage", {"session_options": qnn(backend_type="gpu")}, "backend_type is 'gpu'"),
    ("stage", {"session_options": qnn(backend_path="evil.so")}, "backend_path is 'evil.so'"),
    ("stage", {"session_options": qnn(genie_model="a")}, "genie_model"),
    ("stage", {"session_options": qnn(vtcm_mb="/a/b")}, "vtcm_mb must be one"),
]


@pytest.mark.parametrize(("where", "keys", "words"), REFUSALS, ids=[f"{where}-{words}" for where, _, words in REFUSALS])
def test_what_cannot_run_is_refused_by_key(where: str, keys: dict, words: str, staged: Path, tmp_path: Path):
    def change(model: dict, decoder: dict, stages: dict) -> None:
        places = {"model": model, "decoder": decoder, "window": decoder["sliding_window"], "stage": stages["token"]}
        places[where].update(keys)

    model = edit_config(Path(shutil.copytree(staged, tmp_path / "model")), change)
    assert words in failure(model).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    "name", ["qnn-microsoft-Phi-3.5-mini-instruct", "qnn-deepseek-ai-DeepSeek-R1-Distill-Qwen-1.5B"]
)
def test_a_published_configuration_runs_tiny_graphs_under_its_names(name: str, dynamic: Path, tmp_path: Path):
    model = write_pipeline(tmp_path / "model", Recipe("B", window=64, context=8192, staged=True, ids=T.INT64))
    shutil.copyfile(shared_data(f"genai-config/{name}.json"), model / "genai_config.json")

    def shrink(config: dict, decoder: dict, stages: dict) -> None:
        config.update(vocab_size=VOCABULARY)
        decoder.update(num_hidden_layers=2, num_key_value_heads=pipelines.KV_HEADS, head_size=pipelines.HEAD_SIZE)
        for ours, stage in zip(("embedding", "prompt", "token", "head"), stages.values(), strict=True):
            (model / f"{ours}.onnx").rename(model / stage["filename"])
            stage["output_names_forwarder"] = {"hidden_64": "hidden", "hidden_1": "hidden"}

    assert_like_dynamic(
        edit_config(model, shrink), dynamic, [Turn(0, TOKENS * 2 + [1]), Turn(129, [2]), Turn(9, [3, 4])]
    )


@pytest.mark.parametrize(
    ("name", "words"), [("qnn-gemma-3-4b", "model.embedding"), ("pipeline-model", "model.decoder.sliding_window")]
)
def test_a_published_configuration_that_cannot_run_says_why(name: str, words: str, tmp_path: Path):
    shutil.copyfile(shared_data(f"genai-config/{name}.json"), tmp_path / "genai_config.json")
    assert words in failure(tmp_path)
