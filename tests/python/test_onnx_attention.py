"""Attention, RoPE and the cache are raised however they are spelled, and only where they are proven.

Every model, raised or not, must give ONNX Runtime's logits.
"""

import io
from dataclasses import replace

import numpy as np
import pytest

from distances import relative_error
from harness import driver, dunnock, dunnock_json, run
from onnx_decoders import CONTEXT, LAYERS, LOWEST, ORIGINAL, VOCABULARY, Decoder, runtime_logits, write_decoder

# Each is the length to go back to, and a count of tokens. They cross a page of the CPU's cache, and rewind twice.
SPANS = [(0, 7), (7, 1), (8, 1), (9, 30), (39, 28), (67, 1), (60, 6), (3, 2), (5, 1)]
STEPS = [(length, np.random.default_rng(length).integers(VOCABULARY, size=count).tolist()) for length, count in SPANS]

TRACED = Decoder()
TABLED = Decoder(
    positions="cumsum", angles="table", rope="halves", repeat="broadcast", scaled="scores", mask="trilu", penalty=LOWEST
)
INTERLEAVED = Decoder(positions="range", rope="interleaved", repeat="gather", scaled="keys", mask="arithmetic")
FUSED = Decoder(size=16, pairs=8, angles="table", fused={})
SPELLINGS = {"traced": TRACED, "tabled": TABLED, "interleaved": INTERLEAVED}


def label(changes):
    return ", ".join(f"{key}={item}" for key, item in changes.items()) or "as it is"


def our_logits(folder, device, kv="f32"):
    steps = [f"{length}:{','.join(map(str, tokens))}" for length, tokens in STEPS]
    return np.loadtxt(io.StringIO(run(driver("score_steps"), folder, device, kv, *steps).stdout))


def check(folder, decoder):
    """Compares both devices with ONNX Runtime, and returns what `inspect` says."""
    expected = runtime_logits(write_decoder(folder, decoder), STEPS)
    for device in ("cpu", "reference"):
        assert relative_error(our_logits(folder, device), expected) < 2e-5, device
    return dunnock_json("inspect", folder)


def check_matters(folder, usual):
    """The change is one that the comparison would have caught, had it been lost."""
    unchanged = runtime_logits(write_decoder(folder / "usual", usual), STEPS)
    assert relative_error(runtime_logits(folder, STEPS), unchanged) > 1e-3


def count(report, op):
    return report["ops"]["final"].get(op, 0)


def assert_raised(report):
    assert report["unraised"] == []
    assert (count(report, "Attention"), count(report, "CacheAppend")) == (LAYERS, 0)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"kv_heads": 1},
        {"kv_heads": 6},
        {"heads": 1, "kv_heads": 1},
        {"size": 10, "pairs": 3},
        {"pairs": 1},
        {"gain": 1.25},
        {"scale": 0.9},
        {"stacked": True},
        {"window": CONTEXT},
        {"window": 9, "cap": (1.5, 1.5)},
    ],
    ids=label,
)
def test_every_spelling_is_raised_and_fused(tmp_path, spelling, changes):
    report = check(tmp_path, replace(SPELLINGS[spelling], **changes))
    assert_raised(report)
    assert count(report, "RoPE") == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"angles": "doubled table"},
        {"angles": "none"},
        {"angles": "learned"},
        {"angles": "learned", "positions": "cumsum"},
        {"rope": "rotate pairs", "pairs": 2},
        {"repeat": "tile"},
        {"scaled": "queries"},
        {"scaled": "projection", "pairs": 2},
        {"mask": "select"},
        {"mask": "scatter"},
        {"mask": "stored"},
        {"angles": "sliced table"},
        {"change": "second concat"},
    ],
    ids=label,
)
def test_other_spellings(tmp_path, changes):
    report = check(tmp_path, replace(TRACED, **changes))
    assert_raised(report)
    assert count(report, "RoPE") == 0


@pytest.mark.parametrize(
    "fused", [{}, {"rotary_interleaved": 1}, {"scale": 0.7}, {"local_window_size": 5}, {"softcap": 1.5}], ids=label
)
def test_group_query_attention(tmp_path, fused):
    assert_raised(check(tmp_path, replace(FUSED, fused=fused)))


def test_lengths_that_come_from_the_mask_alone(tmp_path):
    assert_raised(check(tmp_path, replace(FUSED, positions="cumsum")))


def test_group_query_attention_with_a_sink(tmp_path):
    report = check(tmp_path, replace(FUSED, fused={"smooth_softmax": 1}))
    assert (count(report, "Attention"), count(report, "CacheAppend")) == (0, 2 * LAYERS)
    check_matters(tmp_path, FUSED)


def test_a_windowed_cache_changes_no_result(tmp_path):
    windowed = replace(FUSED, fused={"local_window_size": 5, "sliding_window_cache": 1})
    expected = runtime_logits(write_decoder(tmp_path, windowed), STEPS[:6], room=40)
    assert relative_error(our_logits(tmp_path, "cpu")[: len(expected)], expected) < 2e-5
    assert_raised(dunnock_json("inspect", tmp_path))


def assert_last_layer_unraised(report):
    assert (count(report, "Attention"), count(report, "CacheAppend")) == (LAYERS - 1, 2)
    assert report["unraised"]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    "changes",
    [
        {"shift": 1},
        {"shift": CONTEXT},
        {"penalty": -3.0},
        {"change": "first key hidden"},
        {"change": "step hidden"},
        {"change": "keys for values"},
        {"change": "weights halved"},
    ],
    ids=label,
)
def test_other_attention_stays_in_primitives(tmp_path, spelling, changes):
    assert_last_layer_unraised(check(tmp_path, replace(SPELLINGS[spelling], **changes)))
    check_matters(tmp_path, SPELLINGS[spelling])


@pytest.mark.parametrize(
    "changes",
    [
        {"shift": -1},
        {"shift": 1, "mask": "stored"},
        {"change": "one key hidden", "mask": "stored"},
        {"change": "alibi"},
        {"change": "heads cycle"},
        {"change": "softmax over heads"},
        {"change": "one head strays", "repeat": "gather"},
    ],
    ids=label,
)
def test_more_near_misses(tmp_path, changes):
    assert_last_layer_unraised(check(tmp_path, replace(TRACED, **changes)))
    check_matters(tmp_path, TRACED)


@pytest.mark.parametrize("changes", [{"penalty": -10000.0}, {"penalty": -65504.0}], ids=label)
def test_what_only_seems_equal_stays_in_primitives(tmp_path, changes):
    assert_last_layer_unraised(check(tmp_path, replace(TRACED, **changes)))


@pytest.mark.parametrize("window", [1, 2, 8, 31])
def test_a_window_is_raised_to_the_key(tmp_path, window):
    assert_raised(check(tmp_path, replace(TRACED, window=window)))
    check_matters(tmp_path, replace(TRACED, window=window + 1))


@pytest.mark.parametrize(
    "changes",
    [
        {"shift": 1},
        {"change": "one wider in the step"},
        {"change": "one wider later"},
        {"change": "one wider in a head"},
        {"change": "blocks"},
        {"change": "first key kept"},
        {"change": "far keys kept"},
        {"change": "hole"},
        {"change": "all values read too"},
    ],
    ids=label,
)
def test_what_is_nearly_a_window_stays_in_primitives(tmp_path, changes):
    assert_last_layer_unraised(check(tmp_path, replace(TRACED, window=9, **changes)))
    check_matters(tmp_path, replace(TRACED, window=9))


@pytest.mark.parametrize("change", ["attended whole before", "attended whole after"])
def test_a_cache_that_is_also_read_whole_gets_no_window(tmp_path, change):
    assert count(check(tmp_path, replace(TRACED, window=9, change=change)), "Softmax") == 1


def test_unequal_factors_around_capped_scores_are_a_scale(tmp_path):
    assert_raised(check(tmp_path, replace(TRACED, cap=(1.5, 2.0))))
    check_matters(tmp_path, replace(TRACED, cap=(2.0, 2.0)))


@pytest.mark.parametrize(
    "changes", [{"cap": (2.0, -2.0)}, {"change": "cap after the mask"}, {"change": "cap of shifted scores"}], ids=label
)
def test_what_is_nearly_a_cap_of_scores_stays_in_primitives(tmp_path, changes):
    capped = replace(TRACED, cap=(2.0, 2.0))
    assert_last_layer_unraised(check(tmp_path, replace(capped, **changes)))
    check_matters(tmp_path, capped)


def test_a_scaled_embedding_and_capped_logits(tmp_path):
    report = check(tmp_path, replace(TRACED, embedding_gain=1.7, logit_cap=(3.0, 3.0)))
    assert_raised(report)
    assert (count(report, "Scale"), count(report, "SoftCap")) == (1, 1)


@pytest.mark.parametrize("factors", [(3.0, 3.001), (-3.0, -3.0), (3.0, -3.0)], ids=str)
def test_other_factors_around_the_logits_are_no_cap(tmp_path, factors):
    report = check(tmp_path, replace(TRACED, logit_cap=factors))
    assert (count(report, "Tanh"), count(report, "SoftCap")) == (1, 0)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("changes", [{"nudge": 0.5}, {"change": "keys unturned"}], ids=label)
def test_another_rope_is_honoured(tmp_path, spelling, changes):
    assert_raised(check(tmp_path, replace(SPELLINGS[spelling], **changes)))
    check_matters(tmp_path, SPELLINGS[spelling])


@pytest.mark.parametrize(
    "changes",
    [
        {"change": "no minus"},
        {"change": "turned backward"},
        {"change": "positions from 0"},
        {"change": "positions from 0", "angles": "table"},
        {"nudge": 0.5, "angles": "doubled table"},  # One element of a pair has it, and the other does not.
        {"change": "heads not merged"},
    ],
    ids=label,
)
def test_attention_is_raised_between_primitives(tmp_path, changes):
    report = check(tmp_path, replace(TRACED, **changes))
    assert (count(report, "Attention"), count(report, "CacheAppend"), count(report, "RoPE")) == (LAYERS, 0, 0)
    assert report["unraised"]
    check_matters(tmp_path, TRACED)


SWITCHED = {
    "frequencies": replace(TRACED, gain=1.2, pairs=3),
    "tables": replace(TABLED, positions="input"),
    "fused": FUSED,
}


@pytest.mark.parametrize("angles", SWITCHED)
@pytest.mark.parametrize("switch", ["positions", "length"])
def test_the_context_decides_a_switch_by_length(tmp_path, angles, switch):
    """ONNX Runtime has the long angles at every position if its first step is long."""
    write_decoder(tmp_path, replace(SWITCHED[angles], switch=switch))
    assert_raised(dunnock_json("inspect", tmp_path))
    tokens = (STEPS[3][1] * 5)[: CONTEXT - 10]

    def load(count, *flags):
        groups = f"{tokens[0]};{','.join(map(str, tokens[1:count]))}"
        exact = ("--weights", "f32", "--kv", "f32")
        return dunnock("logits", tmp_path, "--tokens", groups, "-o", tmp_path / "y.npy", *exact, *flags, check=False)

    for length in (ORIGINAL, ORIGINAL + 1, len(tokens)):
        assert load(length, "--context", length).returncode == 0
        assert relative_error(np.load(tmp_path / "y.npy"), runtime_logits(tmp_path, [(0, tokens[:length])])) < 2e-5
    refusal = load(ORIGINAL + 1)
    assert refusal.returncode == 1
    assert f"RoPE changes past {ORIGINAL} tokens" in refusal.stderr


@pytest.mark.parametrize(
    ("angles", "switch"),
    [*(("frequencies", switch) for switch in ("past", "step", "a span", "a gap")), ("tables", "past its table")],
)
def test_any_other_switch_is_made_in_each_step(tmp_path, angles, switch):
    report = check(tmp_path, replace(SWITCHED[angles], switch=switch))
    assert (count(report, "Attention"), count(report, "RopeByLength"), count(report, "PickByLength")) == (LAYERS, 0, 0)
    assert count(report, "Where") > 0
    check_matters(tmp_path, SWITCHED[angles])


@pytest.mark.parametrize(("penalty", "raised"), [(-65504.0, LAYERS), (-10000.0, LAYERS - 1)])
def test_the_lowest_half_hides_a_key_in_a_half_model(tmp_path, penalty, raised):
    expected = runtime_logits(write_decoder(tmp_path, replace(TABLED, half=True, penalty=penalty)), STEPS)
    assert relative_error(our_logits(tmp_path, "cpu"), expected) < 1e-2
    assert count(dunnock_json("inspect", tmp_path), "Attention") == raised


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_unraised_attention_with_a_half_cache(tmp_path, device):
    expected = runtime_logits(write_decoder(tmp_path, replace(TRACED, change="alibi")), STEPS)
    assert 1e-5 < relative_error(our_logits(tmp_path, device, "f16"), expected) < 5e-3


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("present scaled", "is not that past followed by"),
        ("present reversed", "is not that past followed by"),
        ("present trimmed", "is not that past followed by"),
        ("present of the keys", "is not that past followed by"),
        ("past read apart", "is read apart from its present"),
    ],
)
def test_a_present_that_is_no_cache_is_refused(tmp_path, change, reason):
    write_decoder(tmp_path, replace(TRACED, change=change))
    done = dunnock("logits", tmp_path, "--tokens", "1,2", "-o", tmp_path / "logits.npy", check=False)
    assert done.returncode == 1
    assert f"'past_key_values.1.value' {reason}" in done.stderr


@pytest.mark.parametrize(
    "changes", [{"angles": "table"}, {"angles": "sliced table"}, {"angles": "learned"}, {"mask": "stored"}], ids=label
)
def test_a_table_of_positions_limits_the_context(tmp_path, changes):
    write_decoder(tmp_path, replace(TRACED, **changes))
    flags = ("--tokens", "1,2", "-o", tmp_path / "logits.npy", "--context")
    dunnock("logits", tmp_path, *flags, CONTEXT - 10)
    assert f"limit of {CONTEXT - 10}" in dunnock("logits", tmp_path, *flags, CONTEXT - 9, check=False).stderr
