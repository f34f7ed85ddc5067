"""What the Python package says of the C API, against the C compiler."""

import ctypes
import re
from pathlib import Path

from harness import ROOT, run
from package_support import dunnock

SCALARS = {ctypes.c_bool: "bool", ctypes.c_float: "float", ctypes.c_int32: "int32_t", ctypes.c_uint32: "uint32_t"}
SCALARS |= {ctypes.c_uint64: "uint64_t", None: "void"}
HEADER = (ROOT / "include/dunnock/dunnock.h").read_text()


def assert_in_c(tmp_path, claims):
    lines = ["#include <dunnock/dunnock.h>", *(f'_Static_assert({claim}, "{claim}");' for claim in claims)]
    (tmp_path / "claims.c").write_text("\n".join(lines))
    run(Path("cc"), "-std=c11", "-fsyntax-only", "-I", ROOT / "include", tmp_path / "claims.c")


def test_structs(tmp_path):
    structs = {name: value for name, value in vars(dunnock._structs).items() if hasattr(value, "_fields_")}
    assert {"dnk_piece", "dnk_reply_options", "dnk_error"} <= structs.keys()
    claims = []
    for name, struct in structs.items():
        # One that can grow may have later fields in C.
        claims.append(f"sizeof({name}) {'>=' if hasattr(struct, 'struct_size') else '=='} {ctypes.sizeof(struct)}")
        for field, kind in struct._fields_:
            member = f"(({name} *)0)->{field}"
            claims.append(f"offsetof({name}, {field}) == {getattr(struct, field).offset}")
            claims.append(f"sizeof({member}) == {ctypes.sizeof(kind)}")
            if kind in SCALARS and field != "finish":
                claims.append(f"_Generic({member}, {SCALARS[kind]}: 1, default: 0)")
    assert_in_c(tmp_path, claims)


def test_constants(tmp_path):
    errors = {kind.__name__: status for status, kind in dunnock._errors.BY_STATUS.items()}
    renamed = {"InputOutputError": "IO_ERROR", "LimitError": "LIMIT_EXCEEDED"}
    renamed |= {"TemplateError": "TEMPLATE_ERROR", "DeviceError": "DEVICE_ERROR"}
    values = {
        renamed.get(name) or re.sub(r"\B(?=[A-Z])", "_", name.removesuffix("Error")).upper(): status
        for name, status in errors.items()
    }
    statuses = re.search(r"enum dnk_status \{(.*?)\}", HEADER, re.S)[1]
    assert {*values, "OK"} == set(re.findall(r"DNK_(\w+) =", statuses))
    for value, reason in enumerate(dunnock._results.FINISH_REASONS):
        values["FINISH_" + str(reason).upper().removeprefix("TOOL_")] = value
    assert {name for name in values if "FINISH" in name} == set(re.findall(r"DNK_(FINISH_\w+) =", HEADER))
    values |= {name[4:]: value for name, value in vars(dunnock._structs).items() if name.startswith("DNK_")}
    assert_in_c(tmp_path, [f"DNK_{name} == {value}" for name, value in values.items()])


def test_signatures():
    def passed_as(declaration):
        scalars = {name: kind for kind, name in SCALARS.items()} | {"size_t": ctypes.c_size_t}
        return "pointer" if "*" in declaration else (scalars | {"dnk_status": ctypes.c_int})[declaration.split()[0]]

    source = HEADER + (ROOT / "bindings/python/download.c").read_text()
    declared = {name: rest for name, *rest in re.findall(r"^DNK_API (?=[^(]*?(\w+)\()(.*?)\1\(([^)]*)\)", source, re.M)}
    for name, (result, parameters) in dunnock._native.SIGNATURES.items():
        c_result, c_parameters = declared[name]
        theirs = [passed_as(part) for part in [c_result, *c_parameters.split(",")] if part != "void"]
        assert [kind if kind in SCALARS else "pointer" for kind in (result, *parameters)] == theirs, name
