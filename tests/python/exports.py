"""Export a decoder to ONNX with an outside exporter, and print the folder that holds it.

MODEL is a Hugging Face id or a folder. The result has model.onnx and the tokenizer files.
Exports and the pinned tools are kept in $DUNNOCK_EXPORTS, by default ${XDG_CACHE_HOME:-~/.cache}/dunnock-exports.
"""

import argparse
import contextlib
import fcntl
import hashlib
import json
import os
import runpy
import shutil
import subprocess
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

STYLES = ("optimum", "optimum-q4", "genai-f32", "genai-q4", "dynamo", "dynamo-23")
WINDOWED = "genai-windowed"  # The builder's default in f32: a local layer's cache holds little more than its window.
BASE = (
    "torch==2.16.0",
    "transformers==5.27.1",
    "numpy==2.4.6",
    "onnx==1.24.0",
    "onnx-ir==1.2.0",
    "onnxscript==0.7.2",
    "onnxruntime==1.32.0",
    "onnxruntime-genai==0.18.0",
)
OPTIMUM = ("optimum-onnx==0.1.0", "optimum==2.1.0", "transformers==4.57.6", "huggingface-hub==0.36.2")
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("DUNNOCK_EXPORTS") or USER_CACHE / "dunnock-exports").resolve()
# No telemetry. Bytecode is written on first use, because compiling torch on every run is slow.
TOOL_ENV = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONDONTWRITEBYTECODE": ""}


def run(*command: str | Path) -> None:
    """Run a tool with its output on stderr, so that stdout carries only the result."""
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | TOOL_ENV)


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:10]


@contextlib.contextmanager
def locked(entry: Path) -> Iterator[None]:
    """Keep other processes from making the same entry of the cache."""
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    with (CACHE / "locks" / entry.name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def python_with(pins: tuple[str, ...]) -> Path:
    """Return the interpreter of a venv with these pins. Other venvs borrow torch from BASE's."""
    venv = CACHE / f"venv-{digest(BASE, pins, sys.version_info[:2])}"
    with locked(venv):
        if not (venv / "ready").exists():
            run(sys.executable, "-m", "venv", venv)
            if pins != BASE:
                site = next(venv.glob("lib/python*/site-packages")).relative_to(venv)
                (venv / site / "base.pth").write_text(f"{python_with(BASE).parents[1] / site}\n")
            run(venv / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts", *pins)
            (venv / "ready").touch()
    return venv / "bin/python"


def optimum(model: str, out: str) -> None:
    """Runs in the venv: what `optimum-cli export onnx` does, without its slow validation."""
    from optimum.exporters.onnx import main_export

    config = json.loads(Path(model, "config.json").read_text()) if Path(model).is_dir() else {}
    if rope := config.pop("rope_parameters", None):  # Transformers 4 would silently ignore this newer key.
        if local_rope := rope.get("sliding_attention"):
            config["rope_local_base_freq"] = local_rope["rope_theta"]
        rope = rope.get("full_attention", rope)
        config |= {key: rope.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in rope}
        if rope["rope_type"] == "longrope":  # Phi-3's configuration takes just these.
            rope = {"type": "longrope"} | {key: rope[key] for key in ("short_factor", "long_factor")}
        config["rope_scaling"] = None if rope.get("rope_type") == "default" else rope
        model = shutil.copytree(
            model, f"{out}-input", copy_function=os.symlink, ignore=shutil.ignore_patterns("config.json")
        )
        Path(model, "config.json").write_text(json.dumps(config))
    main_export(model, out, task="text-generation-with-past", do_validation=False)
    for file in Path(model).glob("tokenizer*"):  # It skips a tokenizer that Transformers 4 cannot load.
        shutil.copy(file, out)


def quantize(source: str, out: str) -> None:
    """Runs in the venv: MatMul weights become 4-bit MatMulNBits, block 32, with zero points."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    shutil.copytree(source, out, ignore=shutil.ignore_patterns("model.onnx*"))
    quantizer = MatMulNBitsQuantizer(f"{source}/model.onnx", bits=4, block_size=32, is_symmetric=False)
    quantizer.process()
    quantizer.model.save_model_to_file(f"{out}/model.onnx", use_external_data_format=True)


def dynamo(model: str, out: str, opset: str = "") -> None:
    """Runs in the venv: torch.onnx.export of a wrapper that has Optimum's inputs and outputs."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, DynamicCache

    class Decoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            capped = getattr(AutoConfig.from_pretrained(model), "attn_logit_softcapping", None)
            attention = "eager" if capped else None  # SDPA would drop the cap.
            self.lm = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32, attn_implementation=attention)

        def forward(
            self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, past: list[torch.Tensor]
        ) -> list[torch.Tensor]:
            cache = DynamicCache()  # Without a config, local-attention layers keep their whole past too.
            for layer in range(len(past) // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            result = self.lm(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
            return [result.logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))]

    decoder = Decoder().eval()
    with torch.no_grad():  # Sizes 0 and 1 would be frozen into the graph, so the example avoids them.
        layers = decoder.lm(torch.ones(2, 5, dtype=torch.long), use_cache=True).past_key_values.layers
    past = [t.clone() for layer in layers for t in (layer.keys, layer.values)]
    names = [f"{i}.{kind}" for i in range(len(layers)) for kind in ("key", "value")]
    ids, mask = torch.ones(2, 3, dtype=torch.long), torch.ones(2, 8, dtype=torch.long)
    step = {0: "batch_size", 1: "sequence_length"}
    Path(out).mkdir()
    torch.onnx.export(
        decoder,
        (ids, mask, torch.arange(5, 8).repeat(2, 1), past),
        f"{out}/model.onnx",
        dynamo=True,
        opset_version=int(opset) if opset else None,
        external_data=True,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{n}" for n in names)],
        output_names=["logits", *(f"present.{n}" for n in names)],
        dynamic_shapes=(
            step,
            {0: "batch_size", 1: "total_sequence_length"},
            step,
            [{0: "batch_size", 2: "past_sequence_length"} for _ in past],
        ),
    )
    decoder.lm.config.save_pretrained(out)
    AutoTokenizer.from_pretrained(model).save_pretrained(out)


def genai(model: str, out: str, variant: str) -> None:
    """Runs in the venv: ONNX Runtime GenAI's model builder, as from its command line."""
    source = ("-i" if Path(model).is_dir() else "-m", model)
    target = ("-o", out, "-p", "int4" if variant == "q4" else "fp32", "-e", "cpu", "-c", f"{out}-scratch")
    extras = ("--extra_options", "hf_token=false", f"windowed_kv_cache={str(variant == 'windowed').lower()}")
    sys.argv = ["builder", *source, *target, *extras]
    runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__", alter_sys=True)


def write_exports(jobs: str) -> None:
    """Runs in the venv: each [style, model, destination] of a JSON list. A failure does not stop the others."""
    failed = False
    for style, model, done in json.loads(jobs):
        work = CACHE / "unfinished" / Path(done).name
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        out, (tool, _, variant) = str(work / "out"), style.partition("-")
        try:
            if tool == "optimum":
                (quantize if variant else optimum)(model, out)
            else:
                (genai if tool == "genai" else dynamo)(model, out, variant)
            Path(out).rename(done)
        except Exception:
            print(f"exports.py: {style} of {model}:", traceback.format_exc(), file=sys.stderr)
            failed = True
        shutil.rmtree(work)
    sys.exit(failed)


def entry_of(style: str, model: str) -> Path:
    """A folder is exported anew when its files change."""
    local = Path(model).is_dir()
    files = sorted((p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in Path(model).glob("*") if local)
    return CACHE / f"{Path(model).name}-{style}-{digest(model, files, BASE, OPTIMUM)}"


def export_all(style: str, models: Iterable[str | Path]) -> list[Path]:
    """Return the cached exports. One process makes the missing ones, as its start costs more than a tiny export."""
    names = [str(Path(model).resolve() if Path(model).is_dir() else model) for model in models]
    entries = [entry_of(style, name) for name in names]
    with contextlib.ExitStack() as locks:
        for entry in sorted(set(entries)):
            locks.enter_context(locked(entry))
        missing = {entry: name for entry, name in zip(entries, names, strict=True) if not entry.exists()}
        sources = export_all("optimum", missing.values()) if style == "optimum-q4" else missing.values()
        if jobs := [(style, str(source), str(entry)) for entry, source in zip(missing, sources, strict=True)]:
            code = "import runpy, sys; runpy.run_path(sys.argv[1])['write_exports'](sys.argv[2])"
            run(python_with(OPTIMUM if style == "optimum" else BASE), "-c", code, __file__, json.dumps(jobs))
    return entries


def export(style: str, model: str | Path) -> Path:
    return export_all(style, [model])[0]


def lasting_copy(folder: Path) -> Path:
    """Return a copy of a temporary folder that is named by its contents, so that its exports are made only once."""
    contents = [(file.name, file.read_bytes()) for file in sorted(folder.iterdir())]
    copy = CACHE / f"{folder.name}-{digest(contents)}"
    with locked(copy):
        if not copy.exists():
            shutil.copytree(folder, CACHE / "unfinished" / copy.name, dirs_exist_ok=True).rename(copy)
    return copy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("style", choices=(*STYLES, WINDOWED))
    parser.add_argument("model")
    args = parser.parse_args()
    try:
        print(export(args.style, args.model))
    except subprocess.CalledProcessError as error:
        sys.exit(f"exports.py: {args.style} of {args.model} failed with status {error.returncode}; see above")


if __name__ == "__main__":
    main()
