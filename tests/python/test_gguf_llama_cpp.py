"""GGUF files made by llama.cpp's own converter and quantizer, against transformers. They are kept between runs."""

import hashlib
import json
from pathlib import Path

import pytest

import llama_cpp
from distances import mean_divergence, relative_error
from gguf_files import FAMILIES, WIDE, dequantized_logits, family_folder, read_tensors
from harness import ROOT, dunnock_json, hub_model
from tiny_families import family_logits, tiny_family
from tiny_models import our_logits, seeded_tokens

pytestmark = pytest.mark.slow

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = seeded_tokens(40)
EXACT = ("--weights", "f32", "--kv", "f32", "--device", "cpu")

# The converter knows tokenizers only by a list of published ones, so these files get none.
CONVERT = """
import json, sys
sys.path.insert(0, sys.argv[1])
import convert_hf_to_gguf as converter
find = converter.get_model_class
def without_vocabulary(*args, **options):
    found = find(*args, **options)
    found.set_vocab = found._set_vocab_none
    return found
converter.get_model_class = without_vocabulary
for arguments in json.loads(sys.argv[2]):
    sys.argv[1:] = arguments
    converter.main()
"""

_DEEP_GEMMA = {"query_pre_attn_scalar": 16, "layer_types": None}
_LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "rope_theta": 100.0}
FOLDERS = {name: lambda name=name: family_folder(name) for name in FAMILIES} | {
    "chatglm": lambda: tiny_family("chatglm", kv_channels=16, rope_ratio=5),
    "gemma3, multimodal": lambda: tiny_family("gemma3", **FAMILIES["gemma3_text"][1]),
    "gemma2, as deep as 27B": lambda: family_folder("gemma2", num_hidden_layers=46, **_DEEP_GEMMA),
    "gemma3, as deep as 27B": lambda: family_folder("gemma3_text", num_hidden_layers=62, **_DEEP_GEMMA),
    "llama3 RoPE": lambda: family_folder("llama", rope_parameters={"rope_type": "llama3", **_LLAMA3}),
    "llama with biases": lambda: family_folder("llama", attention_bias=True, mlp_bias=True, head_dim=32),
    "linear RoPE": lambda: family_folder("llama", rope_parameters={"rope_type": "linear", "factor": 3.0}),
    "yarn": lambda: family_folder("qwen3", rope_parameters=_YARN),
    "yarn with betas": lambda: family_folder("qwen2", rope_parameters=_YARN | {"beta_fast": 4.0, "truncate": False}),
    "long factors": lambda: family_folder("phi4_mini", original_max_position_embeddings=16),
    "smollm3, own pattern": lambda: tiny_family("smollm3"),
    "wide": lambda: family_folder("llama", **WIDE | {"num_hidden_layers": 2}),
}


def home(folder: Path) -> Path:
    contents = b"".join((folder / name).read_bytes() for name in ("config.json", "model.safetensors"))
    return llama_cpp.CACHE / "tiny" / llama_cpp.digest(llama_cpp.COMMIT, CONVERT, hashlib.sha256(contents).hexdigest())


@pytest.fixture(scope="module")
def converted():
    """Each folder's F32 file, and the wide one's parts. One process makes all that are missing."""
    homes = {name: home(make()) for name, make in FOLDERS.items()}
    missing = {path: FOLDERS[name]() for name, path in homes.items() if not path.exists()}
    jobs = []
    for path, folder in missing.items():
        scratch = path.with_suffix(".part")
        scratch.mkdir(parents=True, exist_ok=True)
        jobs.append([str(folder), "--outtype", "f32", "--outfile", str(scratch / "F32.gguf")])
        if path == homes["wide"]:
            jobs.append([*jobs[-1][:-1], str(scratch / "split.gguf"), "--split-max-tensors", "8"])
    if jobs:
        llama_cpp.output(llama_cpp.python(), "-c", CONVERT, llama_cpp.source(), json.dumps(jobs))
    for path in missing:
        path.with_suffix(".part").rename(path)
    return {name: path / "F32.gguf" for name, path in homes.items()}


def groups(tokens):
    return [tokens[:-3], tokens[-3:-2], tokens[-2:]]


@pytest.mark.parametrize("name", FOLDERS)
def test_converted_family(converted, name):
    actual = our_logits(converted[name], groups(TOKENS), *EXACT, "--context", len(TOKENS))
    assert relative_error(actual, family_logits(FOLDERS[name](), TOKENS)) < 1e-4


def test_split_by_the_converter(converted):
    actual = our_logits(converted["wide"].with_name("split-00002-of-00003.gguf"), groups(TOKENS), *EXACT)
    assert relative_error(actual, family_logits(FOLDERS["wide"](), TOKENS)) < 1e-4


def check_own_weights(path, folder, kind, tokens):
    tensors = read_tensors(path)
    assert kind.removesuffix("_M") in {stored.name for stored, _ in tensors.values()}
    expected = dequantized_logits(folder, "llama", tensors, tokens)
    assert relative_error(our_logits(path, groups(tokens), *EXACT, "--no-cache"), expected) < 1e-4
    divergence = mean_divergence(expected, our_logits(path, groups(tokens), "--device", "cpu", "--no-cache"))
    print(f"KL divergence of {kind}: {divergence:.5f}")
    assert divergence < 0.01


@pytest.mark.parametrize(
    "kind",
    [
        "F16",
        "BF16",
        "Q4_0",
        "Q4_1",
        "Q5_0",
        "Q5_1",
        "Q8_0",
        "Q2_K",
        "Q3_K_M",
        "Q4_K_M",
        "Q5_K_M",
        "Q6_K",
        "IQ4_NL",
        "IQ4_XS",
    ],
)
def test_quantized(converted, kind):
    source = converted["wide"]
    path = llama_cpp.cached(
        source.with_name(f"{kind}.gguf"),
        lambda out: llama_cpp.output(llama_cpp.tool("llama-quantize"), source, out, kind, 1),
    )
    check_own_weights(path, FOLDERS["wide"](), kind, TOKENS)


@pytest.mark.real_model
@pytest.mark.parametrize("kind", ["Q4_0", "Q4_K_M", "Q8_0"])
def test_smollm2(kind):
    path, folder = llama_cpp.gguf(SMOLLM2, kind), hub_model(SMOLLM2)
    text = (ROOT / "README.md").read_text()
    tokens = dunnock_json("tokenize", path, stdin=text)["ids"]
    assert tokens == dunnock_json("tokenize", folder, stdin=text)["ids"]
    check_own_weights(path, folder, kind, tokens[:96])
    reply = dunnock_json("run", path, "What is the capital of France?", "--temperature", 0, "-n", 200, "--no-cache")
    assert "Paris" in reply["text"]
    assert reply["prompt_tokens"] > 30  # With the template's own system message.
