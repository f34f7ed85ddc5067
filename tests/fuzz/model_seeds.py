"""Seeds from every tiny family. Filler stands for the weights, so that changes fall on the structure."""

import json
import subprocess

from gguf import GGUFReader

import gguf_files
import tiny_families
from onnx_decoders import Decoder, write_decoder
from test_gguf_vocabulary import write as write_vocabulary
from text_seeds import small_tokenizers

SMALL = {"vocab_size": 32, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
SIZES = {
    "gpt2": {"vocab_size": 32, "n_embd": 32, "n_head": 2, "n_layer": 1, "n_positions": 16, "n_ctx": 16},
    "chatglm": {"padded_vocab_size": 32, "hidden_size": 32, "ffn_hidden_size": 32, "num_layers": 1},
    "phi": SMALL | {"num_key_value_heads": 2, "intermediate_size": 128},
}
FAMILIES = [*tiny_families.FAMILIES, "gemma3", "llama", "qwen3"]
ROPES = [
    {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "beta_fast": 32, "beta_slow": 1},
    {"rope_type": "dynamic", "factor": 2.0},
    {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    | {"original_max_position_embeddings": 64},
]


def sizes(name):
    return SIZES.get(name, SMALL | {"num_key_value_heads": 1})


def family(name, **settings):
    return tiny_families.tiny_family(name, **sizes(name) | settings)


def header_and_data(path):
    file = path.read_bytes()
    end = 8 + int.from_bytes(file[:8], "little")
    return json.loads(file[8:end]), file[end:]


def safetensors(build, scratch):
    for index, name in enumerate(FAMILIES):
        folder = family(name, dtype=["bfloat16", "float16", "float32"][index % 3])
        header, data = header_and_data(folder / "model.safetensors")
        config = json.loads((folder / "config.json").read_text())
        weights = {f"model.safetensors+{len(data)}": header}
        yield {"config.json": config} | weights
        if name == "llama":
            yield from ({"config.json": config | {"rope_parameters": rope}} | weights for rope in ROPES)
            shards = {"weight_map": {key: "a.safetensors" for key in header if key != "__metadata__"}}
            yield {"config.json": config, "model.safetensors.index.json": shards, f"a.safetensors+{len(data)}": header}


def gguf_parts(*paths):
    files = [(path.name, path.read_bytes(), GGUFReader(path).data_offset) for path in paths]
    return {f"{name}+{max(len(file) - start, 0)}": file[:start] for name, file, start in files}


def gguf_model(name, **settings):
    model = gguf_files.from_folder(gguf_files.FAMILIES[name][0], gguf_files.family_folder(name, **settings))
    return model.changed({key: None for key in model.keys if key.startswith(".tokenizer")})


def gguf(build, scratch):
    for name in gguf_files.FAMILIES:
        yield gguf_parts(gguf_model(name, **sizes(name)).write(scratch / "model.gguf"))
    small = gguf_model("llama", **sizes("llama"))
    small.write(scratch / "split.gguf", split_max_tensors=12)
    yield gguf_parts(*sorted(scratch.glob("split-*")))
    wide = gguf_model("llama", **sizes("llama") | {"intermediate_size": 256, "num_hidden_layers": 1})
    for kind in gguf_files.SCALE_FIELDS:
        blocks = gguf_files.seeded_blocks(kind, (32, 256), 0.1, 0)
        yield gguf_parts(wide.changed(tensors={"blk.0.ffn_down.weight": (kind, blocks)}).write(scratch / "model.gguf"))
    tokens = ["<unk>", "<s>", "</s>", "\u2581", "a", "b", "ab", "\u0120", "<0x41>", "the"]
    keys = {"tokens": tokens, "token_type": [2, 3, 3, 1, 1, 1, 1, 1, 6, 4], "bos_token_id": 1, "eos_token_id": 2}
    scores = [-float(index) for index in range(len(tokens))]
    for more in ({"model": "llama", "scores": scores}, {"model": "gpt2", "pre": "llama-bpe", "merges": ["a b"]}):
        yield gguf_parts(write_vocabulary(scratch, template="{{ messages }}", add_bos_token=True, **keys, **more))


def packed(build, scratch, source, weights):
    """The sections of the .dnk file. Those without a hash are matrices."""
    subprocess.run([build / "tests/fuzz/write_seed", scratch / "model.dnk", source, weights], check=True)
    header, data = header_and_data(scratch / "model.dnk")
    labels, parts = header.pop("__metadata__"), {}
    for name, entry in header.items():
        size, _, digest = labels[name].partition(" ")
        start = entry["data_offsets"][0]
        is_filler = name.startswith("weight.") and (not digest or int(size) >= 64)
        parts |= {f"{name}+{size}": b""} if is_filler else {name: data[start : start + int(size)]}
    return parts


def dnk(build, scratch):
    for index, name in enumerate(FAMILIES):
        parts = packed(build, scratch, family(name), ["q4", "q8", "f16", "f32", "e0m4"][index % 5])
        yield {key: part for key, part in parts.items() if not key.startswith("text.")}
    for changes in ({}, {"shift": 1}, {"mask": "trilu", "penalty": -1.0}):
        yield packed(build, scratch, write_decoder(scratch, Decoder(**changes)), "f16")
    for index, files in enumerate(small_tokenizers()):
        if index % 4 == 0 or "tokenizer.json" not in files:
            folder = scratch / str(index)
            folder.mkdir()
            for name in ("config.json", "model.safetensors"):
                (folder / name).write_bytes((family("llama", vocab_size=320, num_hidden_layers=1) / name).read_bytes())
            for name, part in files.items():
                (folder / name).write_bytes(part if isinstance(part, bytes) else json.dumps(part).encode())
            yield packed(build, scratch, folder, "q8")
    yield (scratch / "model.dnk").read_bytes()
