"""Every path through the kernels' source, as a strict compiler sees it: those for Arm and Qualcomm run nowhere here."""

import re
from pathlib import Path

import pytest

import opencl
from harness import ROOT, run

KERNELS = ROOT / "src/backend/opencl/kernels"

# PoCL depends on one. Clang 14 wrongly asks for cl_khr_fp16 before it declares vload_half.
CLANG = max([Path("/usr/bin/clang-15"), *Path("/usr/bin").glob("clang-[1-9][0-9]")])

DECODE = "WIDTH=4 SLICES=16 PANELS=2 CHUNK=32"
PREFILL = "WIDTH=4 ROWS=8"
HALF = "DNK_HALF HALF_PRODUCTS"
DOT = "DNK_HALF DNK_DOT INT8_PRODUCTS"
PROGRAMS = [
    ("attention.cl", "HALF_CACHE=0 TILE=1"),
    ("attention.cl", "HALF_CACHE=1 TILE=8"),
    ("attention_ends.cl", "HALF_CACHE=0"),
    ("attention_ends.cl", "HALF_CACHE=1"),
    ("embedding.cl", ""),
    ("rowwise.cl", ""),
    ("linear_decode.cl", DECODE),
    ("linear_decode.cl", f"{DECODE} {HALF} CONVERT_CODES DNK_SUBGROUPS DNK_INTEL_SUBGROUP_SIZE=16"),
    ("linear_decode.cl", f"{DECODE} {HALF} DNK_IMAGES TEXELS DNK_SUBGROUPS DNK_QCOM_SUBGROUP_SIZE"),
    ("linear_decode.cl", "WIDTH=16 SLICES=1 PANELS=16 CHUNK=128 INT16_PRODUCTS PREFETCH"),
    ("linear_prefill.cl", PREFILL),
    ("linear_prefill.cl", f"{PREFILL} {HALF}"),
    ("linear_prefill.cl", f"{PREFILL} {DOT} DNK_IMAGES TEXELS"),
    ("linear_prefill.cl", f"{PREFILL} {DOT} DNK_ARM_DOT"),
    ("linear_prefill.cl", f"{PREFILL} {DOT} DNK_ARM_DOT ACCUMULATES"),
    ("linear_prefill.cl", "WIDTH=16 ROWS=5 INT16_PRODUCTS"),
]

# The compiler has only what a program's macros stand for.
GRANTS = {
    "DNK_HALF": "+cl_khr_fp16",
    "DNK_SUBGROUPS": "+cl_khr_subgroups,+cl_intel_subgroups",
    "DNK_ARM_DOT": "+cl_arm_integer_dot_product_int8",
    "ACCUMULATES": "+cl_arm_integer_dot_product_accumulate_int8",
    "DNK_IMAGES": "+__opencl_c_images",
}

# Words that OpenCL C reserves, though clang does not; and calls that are wrong in a launch that was cut.
FORBIDDEN = ("quad", "complex", "imaginary", "get_group_id", "get_num_groups", "get_global_size")

WARNINGS = "-Werror -Wall -Wextra -Wshadow -pedantic -Wno-unused-function -Wno-unused-parameter"


def complaints(source: Path, macros: str, standard: str) -> str:
    names = macros.split()
    granted = ",".join(["-all", *(GRANTS[name] for name in names if name in GRANTS)])
    flags = ["-x", "cl", f"-cl-std={standard}", "-target", "spir", "-fsyntax-only", "-Xclang", f"-cl-ext={granted}"]
    flags += [*WARNINGS.split(), *(f"-D{name}" for name in names), *(f"-D{word}=@" for word in FORBIDDEN)]
    if "DNK_QCOM_SUBGROUP_SIZE" in names:
        flags += ["-Wno-ignored-pragmas", "-Wno-unknown-attributes"]
    clang = opencl.require(CLANG, "clang 15 or later")
    return run(clang, *flags, "-include", KERNELS / "prelude.cl", source, check=False).stderr


@pytest.mark.parametrize("standard", ["CL1.2", "CL2.0", "CL3.0"])
def test_every_program_compiles_without_a_warning(standard):
    for file, macros in PROGRAMS:
        # The host builds Khronos's dot products in the device's own version, and clang has none before 2.0.
        if standard != "CL1.2" or "DNK_DOT" not in macros or "DNK_ARM_DOT" in macros:
            assert complaints(KERNELS / file, macros, standard) == "", macros


def test_no_file_or_macro_is_left_out():
    texts = {path.name: path.read_text() for path in KERNELS.glob("*.cl")}
    assert {name for name, text in texts.items() if "__kernel" in text} == {file for file, _ in PROGRAMS}
    source = "\n".join(texts.values())
    conditions = " ".join(re.findall(r"^#(?:ifn?def|if|elif) (.*)", source, re.MULTILINE))
    own = re.findall(r"^#define (\w+)", source, re.MULTILINE)
    given = re.findall(r"\w+", " ".join(macros for _, macros in PROGRAMS))
    assert set(re.findall(r"\b[A-Z]\w+", conditions)) <= {*own, *given}


@pytest.mark.parametrize("fault", ["*y = 0.1", "half h = *y; *y = h", "*y = get_group_id(0)", "y = (__local float *)y"])
def test_the_compiler_would_complain(fault, tmp_path):
    source = tmp_path / "faulty.cl"
    source.write_text(f"__kernel void faulty(__global float *y) {{ {fault}; }}\n")
    assert "faulty.cl:1:" in complaints(source, "", "CL1.2")
