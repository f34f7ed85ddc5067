"""A tiny seeded GPT-2, as transformers' folder with the same weights beside it as an ONNX decoder."""

from pathlib import Path

import torch
import transformers

import tiny_models
from onnx_decoders import LAYERS, Builder, Decoder
from onnx_graphs import graph_of, save

HEADS, HEAD_SIZE = 4, 16


class Gpt2(Builder):
    def __init__(self, model: transformers.GPT2Model):
        super().__init__(Decoder(heads=HEADS, kv_heads=HEADS, size=HEAD_SIZE, angles="learned", scale=HEAD_SIZE**-0.5))
        self.weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}

    def affine(self, x: str, name: str) -> str:
        return self.op("Add", self.op("MatMul", x, self.weights[f"{name}.weight"]), self.weights[f"{name}.bias"])

    def norm(self, x: str, name: str) -> str:
        """In separate nodes, as older exporters spell it."""
        centred = self.op("Sub", x, self.op("ReduceMean", x, [-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, 2.0), [-1])
        unit = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, 1e-5)))
        return self.op("Add", self.op("Mul", unit, self.weights[f"{name}.weight"]), self.weights[f"{name}.bias"])

    def graph(self):
        self.begin()
        table = self.constant(self.weights["wte.weight"])
        x = self.op("Gather", table, "input_ids")
        x = self.op("Add", x, self.op("Gather", self.weights["wpe.weight"], self.positions))
        for layer in range(LAYERS):
            fused = self.affine(self.norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            mixed = self.attend(self.d, layer, *self.op("Split", fused, results=3, axis=-1, num_outputs=3))
            x = self.op("Add", x, self.affine(mixed, f"h.{layer}.attn.c_proj"))
            wide = self.affine(self.norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x = self.op("Add", x, self.affine(self.op("Gelu", wide, approximate="tanh"), f"h.{layer}.mlp.c_proj"))
        self.output("logits", self.op("MatMul", self.norm(x, "ln_f"), self.op("Transpose", table)))
        return graph_of(self.nodes, self.inputs, self.outputs, self.constants)


def write_gpt2(folder: Path, outlier: float = 0) -> Path:
    """Returns the ONNX file. The outlier is added, with alternating signs, to four elements of every position."""
    config = transformers.GPT2Config(
        vocab_size=tiny_models.VOCABULARY, n_positions=128, n_embd=HEADS * HEAD_SIZE, n_layer=LAYERS, n_head=HEADS
    )
    config.bos_token_id = config.eos_token_id = tiny_models.END_OF_TURN
    model = transformers.GPT2LMHeadModel(config)
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        is_gain = "ln_" in name and name.endswith("weight")
        parameter.data = is_gain + 0.15 * torch.randn(parameter.shape, generator=generator)
    model.transformer.wpe.weight.data[:, :4] += outlier * torch.tensor([1, -1, 1, -1])
    model.save_pretrained(folder)
    (folder / "tokenizer.json").write_bytes((tiny_models.tiny_model() / "tokenizer.json").read_bytes())
    save(folder / "model.onnx", Gpt2(model.transformer).graph())
    return folder / "model.onnx"
