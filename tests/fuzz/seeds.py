"""Usage: seeds.py BUILD TARGET...

Writes each fuzz target's seeds to BUILD/seeds/TARGET, and its dictionary beside them.
"""

import importlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# The module that makes a target's seeds, and the sources whose short strings are its dictionary.
TARGETS = {
    "safetensors": ("model_seeds", ["src/architectures", "src/formats/safetensors.c", "src/tensor/dtype.c"]),
    "gguf": ("model_seeds", ["src/import/gguf", "src/tokenizer/gguf_reader.c"]),
    "dnk": ("model_seeds", ["src/import/graph_section.c", "src/ops", "src/tensor", "src/graph"]),
    "onnx": ("onnx_seeds", ["src/import/onnx", "src/ops", "src/formats/onnx_tensor.c"]),
    "sequence": ("text_seeds", ["src/formats/sequence_file.c"]),
    "tokenizer": ("text_seeds", ["src/tokenizer", "src/chat/settings.c"]),
    "template": ("text_seeds", ["src/template", "src/chat"]),
    "schema": ("text_seeds", ["src/constrain"]),
    "splitter": ("text_seeds", ["src/chat"]),
    "request": ("text_seeds", ["tools/server", "src/constrain/keywords.c"]),
}
NUMBERS = ["-1", "2147483648", "9223372036854775807", "1e308"]


def joined(parts):
    """A part is bytes, text or a value for JSON. Its name may end in +N, for filler."""

    def contents(part):
        return part if isinstance(part, bytes) else (part if isinstance(part, str) else json.dumps(part)).encode()

    return b"".join(f"\n@@ {name}\n".encode() + contents(part) for name, part in parts.items())


def dictionary(sources):
    files = [file for name in sources for file in [ROOT / name, *(ROOT / name).rglob("*.c")] if file.is_file()]
    strings = {text for file in files for text in re.findall(r'"((?:[^"\\\n]|\\.)*)"', file.read_text())}
    words = {text for text in strings if re.fullmatch(r"[!#-\[\]-~]{1,48}", text) and not text.endswith(".h")}
    return "".join(f'"{word}"\n' for word in [*sorted(words), *NUMBERS])


def main():
    sys.path.append(str(ROOT / "tests" / "python"))
    build = Path(sys.argv[1]).resolve()
    for target in sys.argv[2:]:
        module, sources = TARGETS[target]
        folder = build / "seeds" / target
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch:
            for index, seed in enumerate(getattr(importlib.import_module(module), target)(build, Path(scratch))):
                (folder / f"{index:03}").write_bytes(seed if isinstance(seed, bytes) else joined(seed))
        folder.with_suffix(".dict").write_text(dictionary(sources))


if __name__ == "__main__":
    main()
