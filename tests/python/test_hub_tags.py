"""Choosing a GGUF or ONNX file in a repository, against a loopback Hub and a temporary cache."""

import json
from pathlib import Path

import huggingface_hub
import pytest

from mock_hub import Reply
from test_hub import AT_ONCE, FILES, ID, cache, contents, error, fetch, hub

__all__ = ["hub"]

SPLIT = [f"Q6_K/Tiny-3B-Q6_K-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
NAMES = [
    "README.md",
    "Tiny-3B-BF16.gguf",
    "Tiny-3B-F16.gguf",
    "Tiny-3B-IQ4_XS.gguf",
    "Tiny-3B-Q4_K.gguf",
    "Tiny-3B-Q4_K_M.gguf",
    "Tiny-3B-Q5_0-imat.gguf",
    "Tiny-3B-UD-Q4_K_XL.gguf",
    "mmproj-Tiny-3B-F16.gguf",
    "tiny_3b_q8_0.gguf",
    *SPLIT,
]


def publish(server, names, **more):
    return server.publish({name: name.encode() for name in names}, **more)


def chosen(done):
    assert done.returncode == 0, done.stderr
    name = done.stdout.rstrip("\n").partition("/snapshots/")[2].partition("/")[2]
    assert Path(done.stdout.rstrip("\n")).read_text() == name
    return name


def downloaded(server):
    return [request.name for request in server.requests if request.method == "GET" and request.name]


@pytest.mark.parametrize(
    ("tag", "names"),
    [
        ("Q4_K_M", ["Tiny-3B-Q4_K_M.gguf"]),
        ("q4_k", ["Tiny-3B-Q4_K.gguf"]),
        ("F16", ["Tiny-3B-F16.gguf"]),
        ("Q8_0", ["tiny_3b_q8_0.gguf"]),
        ("Q5_0", ["Tiny-3B-Q5_0-imat.gguf"]),
        ("UD-Q4_K_XL", ["Tiny-3B-UD-Q4_K_XL.gguf"]),
        ("Tiny-3B-BF16.gguf", ["Tiny-3B-BF16.gguf"]),
        ("q6_K", SPLIT),
    ],
)
def test_tag_downloads_its_file_alone_and_only_once(hub, tag, names):
    publish(hub, NAMES)
    assert chosen(fetch(f"{ID}:{tag}")) == names[0]
    assert downloaded(hub) == names
    hub.requests.clear()
    assert chosen(fetch(f"{ID}:{tag}")) == chosen(fetch(f"{ID}:{tag}", HF_HUB_OFFLINE=1)) == names[0]
    assert hub.requests == []
    assert huggingface_hub.try_to_load_from_cache(ID, names[-1], cache_dir=cache())
    assert huggingface_hub.scan_cache_dir(cache()).warnings == []


@pytest.mark.parametrize("tag", ["Q4", "K_M", "Q4_K_S", "4_K_M"])
def test_wrong_tag_lists_those_there_are(hub, tag):
    publish(hub, NAMES)
    message = error(fetch(f"{ID}:{tag}"))
    assert f"no file tagged '{tag}'; it has BF16, F16, IQ4_XS, Q4_K, Q4_K_M, Q5_0, Q4_K_XL, q8_0, Q6_K" in message
    assert downloaded(hub) == []


def test_tag_that_fits_two_models_names_both(hub):
    publish(hub, ["a-Q4_0.gguf", "b-Q4_0.gguf", "b-Q4_0-00001-of-00002.gguf", "b-Q4_0-00002-of-00002.gguf"])
    assert error(fetch(f"{ID}:Q4_0")).endswith("give one's name as the tag: a-Q4_0.gguf, b-Q4_0.gguf")
    assert chosen(fetch(f"{ID}:b-Q4_0")) == "b-Q4_0.gguf"


@pytest.mark.parametrize(
    ("names", "default"),
    [
        (NAMES, "Tiny-3B-Q4_K_M.gguf"),
        (["config.json", "x-Q2_K.gguf", "x-Q8_0.gguf", "x-f16.gguf"], "x-Q8_0.gguf"),
        (["mmproj-Q4_K_M.gguf", "plain.gguf"], "plain.gguf"),
    ],
)
def test_no_tag_takes_a_default_and_says_so(hub, names, default):
    publish(hub, names)
    first = fetch()
    hub.requests.clear()
    for done in (first, fetch(), fetch(HF_HUB_OFFLINE=1), fetch(what="tokenizer")):
        assert chosen(done) == default
        assert done.stderr.count(f"Using {default}") == 1
    assert hub.requests == []


def test_default_does_not_depend_on_earlier_tags_unless_offline(hub):
    publish(hub, NAMES)
    fetch(f"{ID}:Q8_0")
    assert chosen(fetch(HF_HUB_OFFLINE=1)) == "tiny_3b_q8_0.gguf"
    assert "cache has no file tagged 'F16'; it has q8_0, and HF_HUB" in error(fetch(f"{ID}:F16", HF_HUB_OFFLINE=1))
    assert chosen(fetch()) == "Tiny-3B-Q4_K_M.gguf"


def test_safetensors_come_first(hub):
    hub.publish(FILES | {"x-Q4_0.gguf": b"x-Q4_0.gguf"})
    assert chosen(fetch(f"{ID}:Q4_0")) == "x-Q4_0.gguf"
    assert contents(fetch()).keys() >= FILES.keys()


def test_download_of_huggingface_hub_is_used(hub):
    publish(hub, NAMES)
    for name in SPLIT[:2]:
        huggingface_hub.hf_hub_download(ID, name, cache_dir=cache(), endpoint=hub.url)
    assert f"cache has no {SPLIT[2]}" in error(fetch(f"{ID}:Q6_K", HF_HUB_OFFLINE=1))
    huggingface_hub.hf_hub_download(ID, SPLIT[2], cache_dir=cache(), endpoint=hub.url)
    hub.requests.clear()
    assert (chosen(fetch(f"{ID}:Q6_K")), hub.requests) == (SPLIT[0], [])


def test_tag_goes_before_or_after_a_revision_and_finds_new_files(hub):
    publish(hub, ["old-Q4_0.gguf"], branch="refs/pr/1")
    assert chosen(fetch(f"{ID}:Q4_0@refs/pr/1")) == chosen(fetch(f"{ID}@refs/pr/1:Q4_0")) == "old-Q4_0.gguf"
    publish(hub, ["old-Q4_0.gguf", "new-Q8_0.gguf"], branch="refs/pr/1")
    assert chosen(fetch(f"{ID}@refs/pr/1:Q8_0")) == "new-Q8_0.gguf"
    for text in (f"{ID}:", f"{ID}:a@b:c", f"{ID}:../x"):
        assert fetch(text, "id").stdout == "no\n"


def test_tokenizer_needs_one_part_and_a_model_all(hub):
    publish(hub, SPLIT[:2])
    assert (chosen(fetch(f"{ID}:Q6_K", "tokenizer")), downloaded(hub)) == (SPLIT[0], SPLIT[:1])
    assert f"repository has no {SPLIT[2]}" in error(fetch(f"{ID}:Q6_K"))


def test_bad_listing(hub):
    commit = publish(hub, NAMES)
    hub.spoil("GET", "", lambda _: Reply(200, body=b"<html>Log in"))
    assert "no valid list of files" in error(fetch(f"{ID}:F16"))
    outside = {"sha": commit, "siblings": [{"rfilename": "../x-F16.gguf"}, {"rfilename": 3}]}
    hub.spoil("GET", "", lambda _: Reply(200, body=json.dumps(outside).encode()))
    assert "no GGUF or ONNX file" in error(fetch(f"{ID}:F16"))
    hub.spoil("GET", "", lambda _: Reply(200, body=b" " * ((16 << 20) + 1)))
    assert "over the limit of 16777216 bytes" in error(fetch(f"{ID}:F16"))
    hub.spoil("GET", "", lambda _: Reply(503, AT_ONCE))
    assert chosen(fetch(f"{ID}:F16")) == "Tiny-3B-F16.gguf"


def test_onnx_comes_with_its_data_and_tokenizer(hub):
    text = ["config.json", "tokenizer.json"]
    publish(hub, [*text, "vocab.json", "onnx/model.onnx", "onnx/model.onnx_data", "onnx/model_q4f16.onnx"])
    assert chosen(fetch()) == "onnx/model.onnx"
    assert downloaded(hub) == [*text, "onnx/model.onnx_data", "onnx/model.onnx"]
    assert chosen(fetch(f"{ID}:q4f16")) == "onnx/model_q4f16.onnx"


@pytest.mark.parametrize("what", ["tokenizer", "model"])
def test_tokenizer_in_another_form(hub, what):
    files = {"config.json": b"{}", "tokenizer.model": b"1", "tokenizer_config.json": b"{}"}
    hub.publish(files | {"model.safetensors": b"2"})
    assert contents(fetch(what=what)) == files | ({"model.safetensors": b"2"} if what == "model" else {})
