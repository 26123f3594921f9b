"""Take PyTorch networks to TOSA by each route of docs/from-pytorch.md, and run that page.

python tools/check_pytorch.py                  # everything, in a few minutes
python tools/check_pytorch.py page lstm/onnx   # the checks whose names hold a word

It needs torch, torchao, onnxscript and litert-torch, which the project's extras do not install.
The oracle is the network in PyTorch. A quantized model may be as far from it as its own runtime
is, and `SLACK` further. On average it must be within `SLACK` of that runtime.
"""

import argparse
import sys
import tempfile
import warnings
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import torch
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from testkit.pages import run_examples
from tosa_lower import Runner, convert

PAGE = Path(__file__).resolve().parents[1] / "docs" / "from-pytorch.md"
#: Each is a fraction of the output's largest magnitude.
FLOAT_TOLERANCE, SLACK = 1e-5, 0.01


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.block = nn.Sequential(
            nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.Hardswish(), nn.Conv2d(16, 16, 1)
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))

    def forward(self, x):
        x = self.stem(x)
        return self.head(torch.relu(x + self.block(x)))


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layers = kind(8, 12, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(24, 5)

    def forward(self, x):
        # The PT2E quantizer fails on a GRU that is given no first state.
        state = torch.zeros(4, len(x), 12) if isinstance(self.layers, nn.GRU) else None
        return self.head(self.layers(x, state)[0])


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(50, 32), nn.Parameter(torch.randn(12, 32))
        layer = nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(32, 50)

    def forward(self, x):
        mask = nn.Transformer.generate_square_subsequent_mask(12)
        return self.head(self.layers(self.tokens(x) + self.places, mask, is_causal=True))


#: How to make each network, and an input for it.
NETWORKS = {
    "cnn": (Cnn, partial(torch.randn, 1, 3, 32, 32)),
    "lstm": (partial(Recurrent, nn.LSTM), partial(torch.randn, 2, 6, 8)),
    "gru": (partial(Recurrent, nn.GRU), partial(torch.randn, 2, 6, 8)),
    "transformer": (Transformer, partial(torch.randint, 0, 50, (1, 12), dtype=torch.int32)),
}


def to_onnx(network, samples, folder, **options):
    path = folder / "float.onnx"
    torch.onnx.export(network, (samples[0],), path, input_names=["x"], **options)
    return path


def to_onnx_quantized(network, samples, folder, **options):
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        feeds = iter([{"x": x.numpy()} for x in samples])

        def get_next(self):
            return next(self.feeds, None)

    path = folder / "int8.onnx"
    source = to_onnx(network, samples, folder, **options)
    quantization.quantize_static(source, path, Samples(), per_channel=True)
    return path


def to_onnx_by_pt2e(network, samples, folder):
    from litert_torch.quantize import pt2e_quantizer
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    settings = pt2e_quantizer.get_symmetric_quantization_config()
    quantizer = pt2e_quantizer.PT2EQuantizer().set_global(settings)
    observed = prepare_pt2e(torch.export.export(network, (samples[0],)).module(), quantizer)
    for x in samples:
        observed(x)
    return to_onnx(convert_pt2e(observed), samples, folder)


def to_litert(network, samples, folder):
    import litert_torch

    path = folder / "float.tflite"
    litert_torch.convert(network, (samples[0],)).export(str(path))
    return path


def to_litert_quantized(network, samples, folder):
    from ai_edge_quantizer import quantizer, recipe

    path = folder / "int8.tflite"
    tool = quantizer.Quantizer(str(to_litert(network, samples, folder)), recipe.static_wi8_ai8())
    for side in ("INPUT", "OUTPUT"):
        tool.update_quantization_recipe(".*", side, algorithm_key="no_quantize")
    ranges = tool.calibrate({"serving_default": [{"args_0": x.numpy()} for x in samples]})
    tool.quantize(ranges).export_model(str(path))
    return path


ROUTES = {
    "onnx": to_onnx,
    "onnx-opset-23": partial(to_onnx, opset_version=23),
    "onnx-torchscript": partial(to_onnx, dynamo=False),
    "onnx-int8": to_onnx_quantized,
    "onnx-torchscript-int8": partial(to_onnx_quantized, dynamo=False),
    "onnx-pt2e-int8": to_onnx_by_pt2e,
    "litert": to_litert,
    "litert-int8": to_litert_quantized,
}


def on_own_runtime(path, x):
    if path.suffix == ".onnx":
        from testkit.onnx_builder import run_on_onnxruntime

        return run_on_onnxruntime(str(path), [x])[0]
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_REF
    run = Interpreter(str(path), experimental_op_resolver_type=kernels).get_signature_runner()
    return next(iter(run(args_0=x).values()))


def check_route(name, route, folder):
    """Whether the graph is near enough to PyTorch, and how near."""
    torch.manual_seed(0)
    make, draw = NETWORKS[name]
    network, samples = make().eval(), [draw() for _ in range(16)]
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        path = ROUTES[route](network, samples, folder)
    runner = Runner(convert(path))
    wanted = np.array([network(x).detach().numpy() for x in samples])

    ours = np.array([runner.run([x.numpy()])[0] for x in samples])
    theirs = np.array([on_own_runtime(path, x.numpy()) for x in samples])
    error, own_error, gap = (
        np.abs(first - second) / np.abs(wanted).max()
        for first, second in ((ours, wanted), (theirs, wanted), (ours, theirs))
    )
    allowed = own_error.max() + SLACK if route.endswith("int8") else FLOAT_TOLERANCE
    return error.max() <= allowed and gap.mean() <= SLACK, (
        f"{error.max():.1e} from PyTorch, where its runtime is {own_error.max():.1e};"
        f" on average {gap.mean():.1e} from that"
    )


def check_page(folder):
    problem = run_examples(PAGE, folder)
    return not problem, problem[-2000:]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", help="run only the checks whose names hold one")
    words = parser.parse_args().words or [""]
    warnings.simplefilter("ignore")  # the exporters have many
    checks = {f"{n}/{r}": partial(check_route, n, r) for n in NETWORKS for r in ROUTES}
    verdicts = []
    for name, check in (checks | {"page": check_page}).items():
        if any(word in name for word in words):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    passed, detail = check(Path(folder))
                except Exception as problem:  # the exporters' errors have no common base
                    passed, detail = False, f"{type(problem).__name__}: {problem}"[:600]
            verdicts.append(passed)
            print(f"{'pass' if passed else 'FAIL'} {name:36}{detail}", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} pass")
    return int(not (verdicts and all(verdicts)))


if __name__ == "__main__":
    sys.exit(main())
