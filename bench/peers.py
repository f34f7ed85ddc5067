"""One timed run of each engine on a Hugging Face model at 4 bits. The first use installs the peers and converts."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import llama_cpp

PINS = (
    *("onnxruntime==1.32.0", "onnxruntime-genai==0.18.0", "onnx==1.24.0", "onnx-ir==1.2.0"),
    *("MNN==3.6.1", "llmexport==0.0.5", "onnxslim==0.1.98"),
)
# The builder's float weights go to disk first, or its quantizer holds them all in memory.
GENAI_EXPORT = """import runpy, onnx_ir as ir
to_proto = ir.to_proto
ir.to_proto = lambda m: to_proto(
    ir.external_data.unload_from_model(m, ".", "fp32.bin", size_threshold_bytes=1 << 22)
    if isinstance(m, ir.Model) else m)
runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")"""
# The blocked module would run pip and report usage. Under transformers 5, the exporter misses RoPE's base.
MNN_EXPORT = """import sys, sysconfig
sys.modules["MNN.tools.utils.log"] = None
sys.path.insert(0, sysconfig.get_path("purelib") + "/llmexport")
import llmexport, utils.model_mapper as mm
init = mm.ModelMapper.init_default_map
mm.ModelMapper.init_default_map = lambda m: (init(m), m.default_config.update(rope_parameters="rope_parameters"))
llmexport.main()"""

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


@dataclass(frozen=True)
class Case:
    model: str
    depth: int
    prompt: int
    steps: int
    threads: int


@dataclass(frozen=True)
class Sample:
    prefill: float  # Tokens a second.
    decode: float
    weight_bytes: int
    peak_bytes: int = 0  # If it is measured.


Engine = Callable[[Case], Sample]


def bench(program: Path, model: str | Path, case: Case, *flags: object) -> Sample:
    sizes = ("-d", case.depth, "-p", case.prompt, "-n", case.steps, "-r", 1, "--threads", case.threads)
    result = json.loads(llama_cpp.output(program, "bench", model, "--device", "cpu", *flags, *sizes, "--json"))
    keys = ("prefill_tokens_per_s", "decode_tokens_per_s", "weight_bytes", "peak_rss_bytes")
    return Sample(*(result[key] for key in keys))


def dunnock(program: Path) -> Engine:
    return lambda case: bench(program, case.model, case, "--weights", "q4")


def llama_bench(file: Path, case: Case) -> Sample:
    """The better of flash attention off and on, for each figure. A short prompt warms it, and is not counted."""
    sizes = ("-d", case.depth, "-p", f"16,{case.prompt}", "-n", case.steps, "-r", 1, "-t", case.threads)
    command = (llama_cpp.tool("llama-bench"), "-m", file, *sizes, "--no-warmup", "-o", "json")
    runs = [llama_cpp.output_and_peak(*command, "-fa", flash) for flash in ("off", "on")]
    rows = [row for text, _ in runs for row in json.loads(text)]
    prefill = max(row["avg_ts"] for row in rows if row["n_prompt"] == case.prompt)
    decode = max(row["avg_ts"] for row in rows if row["n_gen"])
    return Sample(prefill, decode, rows[0]["model_size"], min(peak for _, peak in runs))


def llama(case: Case) -> Sample:
    return llama_bench(llama_cpp.gguf(case.model, "Q4_0"), case)


def in_worker(peer: str, folder: Path, case: Case) -> Sample:
    worker = Path(__file__).with_name("peer_worker.py")
    sizes = (case.threads, case.depth, case.prompt, case.steps)
    lines = llama_cpp.output(llama_cpp.python(PINS), worker, peer, folder, *sizes).splitlines()
    speeds = json.loads(next(line for line in reversed(lines) if line.startswith('{"prefill"')))
    size = sum(file.stat().st_size for file in folder.iterdir() if file.suffix in (".data", ".weight", ".bin"))
    return Sample(speeds["prefill"], speeds["decode"], size)


def genai(case: Case) -> Sample:
    """int4 in blocks of 32, with int8 activations and logits for the last token alone."""

    def export(out: Path) -> None:
        places = ("-i", llama_cpp.snapshot(case.model), "-o", out, "-c", "tmp")
        extras = ("accuracy_level=4", "block_size=32", "prune_lm_head=true", "hf_token=false")
        options = ("-p", "int4", "-e", "cpu", "--extra_options", *extras)
        llama_cpp.run(llama_cpp.python(PINS), "-c", GENAI_EXPORT, *places, *options, cwd=out.parent)

    return in_worker("genai", llama_cpp.cached(llama_cpp.home(case.model) / "genai-int4-32", export), case)


def mnn(case: Case) -> Sample:
    """int4 in blocks of 64, with the exporter's own settings for running."""

    def export(out: Path) -> None:
        places = ("--path", llama_cpp.snapshot(case.model), "--dst_path", out)
        options = ("--export", "mnn", "--quant_bit", 4, "--quant_block", 64)
        llama_cpp.run(llama_cpp.python(PINS), "-c", MNN_EXPORT, *places, *options, cwd=out.parent)

    return in_worker("mnn", llama_cpp.cached(llama_cpp.home(case.model) / "mnn-int4-64", export), case)


PEERS: dict[str, Engine] = {"llama.cpp": llama, "ONNX Runtime GenAI": genai, "MNN": mnn}
