"""A program that was written against a release keeps working: the build still offers all that the baseline lists."""

import sys

import pytest

from binding_facts import function_facts
from interface import HEADER, PARTS, breaks, collect, library_facts, promised

pytestmark = pytest.mark.skipif(sys.maxsize < 2**32, reason="the baseline has the offsets of 64-bit targets")


@pytest.mark.parametrize("part", PARTS)
def test_nothing_is_removed_or_changed(part, tmp_path):
    assert len(promised(part)) > 20
    broken = breaks(promised(part), collect(PARTS[part](tmp_path)))
    assert not broken, "\n".join(["See docs/compatibility.md.", *broken])


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("} dnk_sequence_options;", "uint64_t more; } dnk_sequence_options;", None),
        ("} dnk_sequence_options;", "bool more; } dnk_sequence_options;", "after shift: was 'the next field at 16'"),
        ("DNK_OK = 0,", "DNK_MORE = 99, DNK_OK = 0,", None),
        ("dnk_free(void *memory)", "dnk_free(void *renamed)", None),
        ("} dnk_message;", "int more; } dnk_message;", "c struct dnk_message: was '16 bytes', is '24 bytes'"),
        ("uint32_t keep;", "uint32_t more; uint32_t keep;", "keep: was 'uint32_t at 8', is 'uint32_t at 12'"),
        ("uint32_t keep;", "float keep;", "dnk_sequence_options.keep: was 'uint32_t at 8', is 'float at 8'"),
        ("DNK_ENCODE_PLAIN = 2", "DNK_ENCODE_PLAIN = 4", "c constant DNK_ENCODE_PLAIN: was '2', is '4'"),
        ("dnk_free(void *memory)", "dnk_free(void *memory, size_t size)", "c function dnk_free: was"),
        ("DNK_API void dnk_free(", "void dnk_free(", "c function dnk_free: was 'void (void *)', is gone"),
        ("uint64_t done", "uint32_t done", "c callback dnk_progress_fn: was"),
    ],
)
def test_an_addition_to_the_header_passes_and_a_change_is_named(old, new, named, tmp_path):
    assert old in HEADER.read_text()
    (tmp_path / "changed.h").write_text(HEADER.read_text().replace(old, new))
    broken = breaks(promised("c"), collect(library_facts(tmp_path, tmp_path / "changed.h")))
    assert named in "\n".join(broken) if named else not broken


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        (lambda a, b=1, more=2, *, c=3, other=4: 0, None),
        (lambda a, b=1, *, c=3, more: 0, "f: was 'needs (a)', is 'needs (a, more)'"),
        (lambda a, more=2, b=1, *, c=3: 0, "f(b): was 'position 1 = 1', is 'position 2 = 1'"),
        (lambda a, b=1, *, c=4: 0, "f(c): was 'keyword = 3', is 'keyword = 4'"),
        (lambda a, b=1, *, renamed=3: 0, "f(c): was 'keyword = 3', is gone"),
    ],
)
def test_an_optional_parameter_passes_and_a_change_is_named(changed, named):
    old = collect(function_facts("f", lambda a, b=1, *, c=3: 0))
    assert breaks(old, collect(function_facts("f", changed))) == ([named] if named else [])
