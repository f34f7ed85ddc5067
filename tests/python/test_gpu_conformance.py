"""The conformance suite on each OpenCL runtime and variant, in real half arithmetic, and under Oclgrind."""

import re

import pytest

import opencl
from gpu_suite import EVERY_VARIANT, KEPT, MAY_LEAK, VARIANTS, assert_conforms, conform, edited, oclgrind
from harness import dunnock_json

pytestmark = pytest.mark.unsanitized

# Intel's optimiser may keep a half in a wider register, and so hide an overflow.
TRUE_HALF = "-cl-opt-disable"

# Otherwise PoCL compiles each kernel again for launches with an offset.
QUICK_POCL = {"POCL_WORK_GROUP_SPECIALIZATION": "0", "POCL_CACHE_DIR": str(KEPT / "pocl")}


@pytest.mark.parametrize("runtime", opencl.RUNTIMES)
def test_no_variant_is_left_out(runtime):
    devices = dunnock_json("devices", env=opencl.environment(runtime))["devices"]
    (gpu,) = (device for device in devices if device["kind"] == "gpu")
    assert sorted(gpu["variants"]) == sorted(VARIANTS[runtime])


@pytest.mark.parametrize(("runtime", "variant"), EVERY_VARIANT)
def test_the_suite_passes(runtime, variant):
    env = opencl.environment(runtime) | (QUICK_POCL if runtime == "pocl" else {})
    assert_conforms("test_backends", variant, env)
    assert_conforms("test_gpu_faults", variant, env)


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS["pocl"])
def test_the_suite_passes_on_the_kernels_that_pocl_specialises(variant):
    assert_conforms("test_backends", variant, opencl.environment("pocl"))


# ---- Half arithmetic ----


@pytest.mark.parametrize(
    "variant", ["half", *(pytest.param(name, marks=pytest.mark.slow) for name in ("dot", "image", "image-dot"))]
)
def test_nothing_overflows_in_true_half(variant, tmp_path):
    assert_conforms("test_gpu_faults", variant, edited(options=TRUE_HALF), cache=tmp_path)


FAULTS = {
    "r20_attention_scores": ("scores[i] + query", "convert_float4(convert_half4(scores[i])) + query"),
    "r21_a_residual": ("const float peak = ", "const float peak = 1, unused = "),
    "r22_a_norm": ("own += (x[i] - mean) * (x[i] - mean)", "own += (half)x[i] * (half)x[i]"),
    "r22_the_same_norm": ("squares += x * x", "squares += convert_float8(convert_half8(x) * convert_half8(x))"),
    "r23_positions": ("(float)positions[", "(float)(half)positions["),
    "r63_every_format": ("0x64806480U", "0x64806400U"),
    "r63_groups": ("query % group) * depth", "query % min(group, 4U)) * depth"),
}


@pytest.mark.parametrize(
    "test", [pytest.param(name, marks=[pytest.mark.slow] * (name[:3] not in ("r20", "r21"))) for name in FAULTS]
)
def test_the_known_fault_would_be_caught(test, tmp_path):
    env = edited(*FAULTS[test], options=f"{TRUE_HALF} -DDNK_HALF") | MAY_LEAK
    verdicts, output = conform("test_gpu_faults", "half", env, f"{test}*", tmp_path)
    assert list(verdicts.values()) == [False]
    assert "is not within" in output


# ---- Oclgrind ----

# Its check of uninitialised values cannot follow optimised or inlined code. It cannot run half arithmetic at all.
UNOPTIMISED = "-cl-opt-disable -Dalways_inline=noinline"


def findings(output: str) -> list[str]:
    """All but cmocka's own lines."""
    return [line for line in output.splitlines() if line.strip() and not re.match(r"\[[ =A-Z]{10}\]", line)]


def slow(*patterns: str) -> list:
    return [pytest.param(pattern, marks=pytest.mark.slow) for pattern in patterns]


@pytest.mark.parametrize(
    "pattern",
    [
        "every_kernel_briefly",
        *slow("linear_ops_in_every_format", "attention_after_a_long_past", "attention_hides*", "layer_norm"),
    ],
)
def test_oclgrind_finds_nothing(pattern, tmp_path):
    env = oclgrind(tmp_path, UNOPTIMISED, uninitialized=True)
    output = assert_conforms("test_backends", "basic", env, pattern, tmp_path)
    assert "[  DEVICE  ] Oclgrind" in output
    assert findings(output) == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [("-Dbarrier=(void)", "data race"), ("-Dvstore_half_rte(a,b,c)=", "ninitialized value")],
)
def test_oclgrind_would_find_something(fault, words, tmp_path):
    env = oclgrind(tmp_path, f"{UNOPTIMISED} {fault}", uninitialized=True)
    assert words in conform("test_backends", "basic", env, "every_kernel_briefly", tmp_path)[1]
