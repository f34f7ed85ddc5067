"""Seeded graphs that ONNX Runtime runs, with sizes that depend on data."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import helper

import npu
from onnx_graphs import Feeds
from plain_exports import write

TYPES = ["float32"] * 4 + ["int32", "int64", "int64", "bool", "int16", "uint8", "int8", "float16"]
FOUR_AXES = ("int8", "int16", "int64")  # The NPU takes no port of these types with five.
RUNS = 4


@dataclass
class Value:
    name: str
    runs: list[np.ndarray]
    exact: bool  # fp16 computes it without rounding, so it may be compared, rounded or cast.


class Grower:
    """Tries random nodes, and keeps those that run on every feed with results that fp16 holds well."""

    def __init__(self, seed: int, path: Path) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.path = path
        self.feeds: list[dict[str, np.ndarray]] = [{} for _ in range(RUNS)]
        self.text = ""
        self.values: list[Value] = []
        shape = [self.random.randint(1, 5) for _ in range(self.random.choice([1, 2, 2, 3, 3, 4, 5]))]
        name = self.data(shape, self.random.choice([kind for kind in TYPES if len(shape) < 5 or kind not in FOUR_AXES]))
        self.values.append(Value(name, [feed[name] for feed in self.feeds], True))

    def input(self, make: Callable[[int], object], kind: object = np.int64) -> str:
        name = f"x{len(self.feeds[0])}"
        for run, feed in enumerate(self.feeds):
            feed[name] = np.array(make(run)).astype(kind)
        return name

    def data(self, shape: list[int], kind: object) -> str:
        low = 0 if np.dtype(kind).kind in "ub" else -6
        high, unit = (2, 1) if np.dtype(kind).kind == "b" else (7, 2 if np.dtype(kind).kind == "f" else 1)
        return self.input(lambda _: self.numbers.integers(low, high, shape) / unit, kind)

    def bound(self) -> str:
        if self.random.random() < 0.4:
            return f"[{self.random.choice([0, 1, -1, -2, 3, 2**63 - 1, -(2**63)])}]"
        return self.input(lambda _: [self.random.randint(-6, 6)])

    def partner(self, x: Value, kind: object = None) -> str:
        kind = kind or x.runs[0].dtype
        alike = [each for each in self.values if each.runs[0].dtype == kind and (each.exact or not x.exact)]
        if alike and self.random.random() < 0.6:
            return self.random.choice(alike).name
        shape = [self.random.choice([1, size, size]) for size in x.runs[0].shape]
        return self.data(shape[self.random.randint(0, len(shape)) :], kind)

    def moving(self, x: Value, axis: int) -> str:
        pick, name, rank = self.random.choice, x.name, x.runs[0].ndim
        sizes = [run.shape[axis] for run in x.runs]
        order = self.random.sample(range(rank), rank)

        def indices(shape: object) -> str:
            return self.input(lambda run: self.numbers.integers(-sizes[run], max(sizes[run], 1), shape))

        def parts() -> str:
            cuts = [self.random.randint(0, size) for size in sizes]
            return self.input(lambda run: [cuts[run], sizes[run] - cuts[run]])

        def turned_shape() -> str:
            return f"$s = Shape({name}) $t = Gather($s, {order}) $ = Reshape<allowzero = 1>({name}, $t)"

        def cut() -> str:
            return f"$ = Slice({name}, {self.bound()}, {self.bound()}, [{axis}], [{pick([1, 1, 1, 2, -1, -2])}])"

        def tail() -> str:
            return f"$ = Slice({name}, {self.input(lambda _: [pick([0, 1, 2, -1, -2, -9])])}, [99], [{axis}])"

        mode = pick(["constant", "edge", "reflect", "wrap"])
        pads = [pick([0, 1, 2]) - (mode == "constant") * pick([0, 1]) for _ in range(2)]
        forms: list[Callable[[], str]] = [
            *(cut, tail, tail, turned_shape),
            lambda: f"{pick(['$, $r', '$r, $'])} = Split<axis = {axis}>({name}, {parts()})",
            lambda: f"$r, $ = Split<axis = {axis}, num_outputs = 2>({name})",
            lambda: f"$ = Gather<axis = {axis}>({name}, {indices(pick([(), (3,), (2, 2)]))})",
            lambda: f"$ = GatherElements<axis = {axis}>({name}, {indices([pick([1, 2]) for _ in order])})",
            lambda: f"$ = GatherND({name}, {self.input(lambda _: self.numbers.integers(-1, 1, (2, axis + 1)))})",
            lambda: f"$ = Concat<axis = {axis}>({name}, {self.partner(x)}, {name})",
            lambda: f"$ = Transpose<perm = {order}>({name})",
            lambda: f"$ = Flatten<axis = {axis}>({name})",
            lambda: f"$ = Reshape({name}, {pick([[-1], [2, -1], [0, -1]])})",
            lambda: f"$ = Unsqueeze({name}, [{axis}])",
            lambda: f"$u = Unsqueeze({name}, [0, 2, 4]) $t = Transpose($u) $ = Flatten<axis = {axis}>($t)",
            lambda: f"$ = Tile({name}, {[pick([1, 1, 2]) for _ in order]})",
            lambda: f"$s = Shape({self.partner(x)}) $ = Expand({name}, $s)",
            lambda: f'$ = Pad<mode = "{mode}">({name}, {pads}, "", [{axis}])',
            lambda: f"$ = Trilu<upper = {pick([0, 1])}>({name}, {self.input(lambda _: pick([-1, 0, 2]))})",
            lambda: f"$ = Where({self.partner(x, np.dtype(bool))}, {name}, {self.partner(x)})",
            lambda: f"$ = Shape({name})",
        ]
        return pick(forms)()

    def computing(self, x: Value, axis: int) -> tuple[str, bool]:
        """A node, and whether it keeps a value exact."""
        pick, name = self.random.choice, x.name
        keep = f"keepdims = {pick([0, 1])}"
        smooth: list[Callable[[], str]] = [
            lambda: f"$ = {pick(['Abs', 'Neg', 'Relu'])}({name})",
            lambda: f"$ = {pick(['Add', 'Sub', 'Mul', 'Min', 'Max'])}({name}, {self.partner(x)})",
            lambda: f"$ = {pick(['ReduceSum', 'ReduceMax', 'ReduceMin'])}<{keep}>({name}, [{axis}])",
            lambda: f"$ = MatMul({name}, {self.partner(x)})",
            lambda: f"$ = CumSum<reverse = {pick([0, 1])}, exclusive = {pick([0, 1])}>({name}, [{axis}])",
        ]
        rounding: list[Callable[[], str]] = [
            lambda: f"$ = {pick(['Erf', 'Tanh', 'Sigmoid', 'Softplus', 'Gelu', 'Exp', 'Sqrt', 'Sin'])}({name})",
            lambda: f"$ = Softmax<axis = {axis}>({name})",
            lambda: f"$ = {pick(['ReduceMean', 'ReduceLogSumExp', 'ReduceProd'])}<{keep}>({name}, [{axis}])",
        ]
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(pick(TYPES)))
        abrupt: list[Callable[[], str]] = [
            lambda: f"$ = {pick(['Floor', 'Ceil', 'Round', 'Sign', 'Not', 'NonZero'])}({name})",
            lambda: f"$ = {pick(['Less', 'Equal', 'GreaterOrEqual', 'And', 'Xor'])}({name}, {self.partner(x)})",
            lambda: f"$ = ArgMax<axis = {axis}, {keep}, select_last_index = {pick([0, 1])}>({name})",
            lambda: f"$ = Cast<to = {kind}>({name})",
            lambda: f"$n = NonZero({name}) $t = Transpose($n) $ = GatherND({name}, $t)",
            lambda: (
                f"$n = NonZero({name}) $t = Transpose($n) $g = GatherND({name}, $t) $m = Mul($g, $g) "
                f'$ = ScatterND<reduction = "{pick(["none", "add", "max"])}">({name}, $t, $m)'
            ),
        ]
        if x.runs[0].dtype.kind in "iu":
            divisor = self.input(lambda _: pick([2, 3, 5]), x.runs[0].dtype)
            abrupt.append(lambda: f"$ = {pick(['Div', 'Mod', 'Mod<fmod = 1>'])}({name}, {divisor})")
        form = pick(smooth + rounding + (abrupt if x.exact else []))
        return form(), form not in rounding

    def save(self, text: str) -> Path:
        return write(self.path, text, {name: array for name, array in self.feeds[0].items() if name in text})

    def grow(self) -> None:
        x = self.random.choice(self.values[-2:])
        axis = self.random.randrange(max(x.runs[0].ndim, 1))
        moves = x.runs[0].ndim > 0 and self.random.random() < 0.55
        node, keeps_exact = (self.moving(x, axis), True) if moves else self.computing(x, axis)
        if not is_specified(node, x):
            return
        name = f"y{len(self.values)}"
        text = self.text + node.replace("$ ", f"{name} ").replace("$,", f"{name},").replace("$", f"t{name}") + "\n"
        try:
            session = npu.on_cpu(self.save(text))
            runs = [npu.outputs(session, feed)[name] for feed in self.feeds]
        except Exception:  # ONNX Runtime's errors share no narrower base.
            return
        most_axes = 4 if runs[0].dtype.name in FOUR_AXES else 5
        if all(
            run.ndim == runs[0].ndim <= most_axes and run.size < 2000 and np.all(abs(run * 1.0) < 500) for run in runs
        ):
            exact = x.exact and keeps_exact and all(np.all(run * 2.0 % 1 == 0) for run in runs)
            if any(run.size for run in runs):
                self.text = text
                self.values.append(Value(name, runs, exact))


def is_specified(node: str, x: Value) -> bool:
    """False where ONNX leaves the result open, or ONNX Runtime departs from it."""
    if any(run.size == 0 for run in x.runs) and any(
        op in node for op in ("Reduce", "ArgMax", "MatMul", "Pad", "Concat")
    ):
        return False
    if x.runs[0].ndim == 0 and ("Reduce" in node or "ArgMax" in node):  # A scalar has no axis 0.
        return False
    if "GatherElements" in node and x.runs[0].ndim == 5:  # Its indices would be a port that the NPU refuses.
        return False
    if "LogSumExp" in node and x.runs[0].dtype.kind != "f":
        return False
    if "Cast" in node and "to = 2>" in node and x.runs[0].dtype.kind == "f":
        return False
    falls_to_the_end = "Slice" in node and f"[{2**63 - 1}], [" in node and node.endswith(("[-1])", "[-2])"))
    return not falls_to_the_end and not ("NonZero" in node and x.runs[0].ndim == 0)


def random_graph(seed: int, path: Path, nodes: int = 7) -> tuple[Path, list[Feeds], str]:
    """The file, feeds for it, and its text."""
    grower = Grower(seed, path)
    for _ in range(20 * nodes):
        if len(grower.values) <= nodes:
            grower.grow()
    return grower.save(grower.text), list(grower.feeds), grower.text
