"""Train a small CNN on scikit-learn's digits with NumPy, and write it as an int8 .tflite.

pip install ".[litert]" scikit-learn
python examples/train_digits.py
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

from tosa_lower.verifier.oracles import Oracle

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests" / "support"))
from testkit.tflite_builder import Model  # noqa: E402

CHANNELS, HELD_OUT, EPOCHS, BATCH = 16, 360, 40, 32
INPUT = {"scale": 1 / 255, "zero_point": -128}  # pixels from 0 to 1

# Weights have TFLite's layouts.
SHAPES = {
    "stem": (CHANNELS, 3, 3, 1),
    "depthwise": (1, 3, 3, CHANNELS),
    "pointwise": (CHANNELS, 1, 1, CHANNELS),
    "logits": (10, 4 * 4 * CHANNELS),
}
CHANNEL_AXIS = {"stem": 0, "depthwise": 3, "pointwise": 0, "logits": 0}


def windows(x):
    """Each pixel's 3x3 neighbourhood: [N, H, W, C, 3, 3]."""
    return sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2))


def forward(weights, biases, images):
    """Every layer's output, by name."""
    stem = np.einsum("nhwcij,oijc->nhwo", windows(images), weights["stem"], optimize=True)
    stem = np.maximum(stem + biases["stem"], 0)
    depthwise = np.einsum("nhwcij,ijc->nhwc", windows(stem), weights["depthwise"][0])
    depthwise = np.maximum(depthwise + biases["depthwise"], 0)
    pointwise = depthwise @ weights["pointwise"][:, 0, 0].T + biases["pointwise"]
    residual = np.maximum(stem + pointwise, 0)
    pool = residual.reshape(-1, 4, 2, 4, 2, CHANNELS).max((2, 4))
    logits = pool.reshape(len(pool), -1) @ weights["logits"].T + biases["logits"]
    return {
        "stem": stem,
        "depthwise": depthwise,
        "pointwise": pointwise,
        "residual": residual,
        "pool": pool,
        "logits": logits,
    }


def gradients(weights, biases, images, labels):
    """Of the mean cross-entropy: for the weights, and for the biases."""
    a = forward(weights, biases, images)
    odds = np.exp(a["logits"] - a["logits"].max(1, keepdims=True))
    d = {"logits": (odds / odds.sum(1, keepdims=True) - np.eye(10)[labels]) / len(labels)}

    def unpool(x):
        return x.repeat(2, 1).repeat(2, 2)

    won = (a["residual"] == unpool(a["pool"])) & (a["residual"] > 0)
    d["pointwise"] = unpool((d["logits"] @ weights["logits"]).reshape(a["pool"].shape)) * won
    d["depthwise"] = d["pointwise"] @ weights["pointwise"][:, 0, 0] * (a["depthwise"] > 0)
    flipped = weights["depthwise"][0, ::-1, ::-1]
    branch = np.einsum("nhwcij,ijc->nhwc", windows(d["depthwise"]), flipped)
    d["stem"] = (d["pointwise"] + branch) * (a["stem"] > 0)
    of_weights = {
        "stem": np.einsum("nhwo,nhwcij->oijc", d["stem"], windows(images), optimize=True),
        "depthwise": np.einsum("nhwc,nhwcij->ijc", d["depthwise"], windows(a["stem"])),
        "pointwise": np.einsum("nhwo,nhwc->oc", d["pointwise"], a["depthwise"], optimize=True),
        "logits": d["logits"].T @ a["pool"].reshape(len(labels), -1),
    }
    return (
        {name: of_weights[name].reshape(shape) for name, shape in SHAPES.items()},
        {name: d[name].reshape(-1, d[name].shape[-1]).sum(0) for name in SHAPES},
    )


def train(images, labels, rng):
    """Stochastic gradient descent with momentum and a cosine schedule."""
    weights, biases = {}, {}
    for name, shape in SHAPES.items():
        channels = shape[CHANNEL_AXIS[name]]
        weights[name] = rng.normal(0, np.sqrt(channels / np.prod(shape)), shape)
        biases[name] = np.zeros(channels)
    velocities = dict.fromkeys(SHAPES, 0), dict.fromkeys(SHAPES, 0)
    for epoch in range(EPOCHS):
        rate = 0.025 * (1 + np.cos(np.pi * epoch / EPOCHS))
        for batch in np.array_split(rng.permutation(len(labels)), len(labels) // BATCH):
            slopes = gradients(weights, biases, images[batch], labels[batch])
            for values, velocity, slope in zip((weights, biases), velocities, slopes, strict=True):
                for name in SHAPES:
                    velocity[name] = 0.9 * velocity[name] + slope[name] + 5e-4 * values[name]
                    values[name] -= rate * velocity[name]
    return weights, biases


def quantize(weights, biases, calibration):
    """The bytes of the int8 model: weights per channel, activations by their observed range."""
    seen, m = forward(weights, biases, calibration), Model()

    def activation(name):
        low, high = min(seen[name].min(), 0), max(seen[name].max(), 0)
        scale, shape = (high - low) / 255, (1, *seen[name].shape[1:])
        return m.tensor("int8", shape, scale, round(-128 - low / scale), name=name)

    def layer(operator, name, x, **options):
        w, axis = weights[name], CHANNEL_AXIS[name]
        steps = np.abs(w).max(tuple(a for a in range(w.ndim) if a != axis), keepdims=True) / 127
        scales = steps.ravel()
        kernel = m.constant(np.round(w / steps), "int8", scales, axis=axis, name=f"{name}/weights")
        unit = x.scale * scales
        bias = m.constant(np.round(biases[name] / unit), "int32", unit, name=f"{name}/bias")
        return m.op(operator, [x, kernel, bias], activation(name), **options)

    same = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    relu = {"fused_activation_function": "RELU"}
    image = m.input("int8", (1, 8, 8, 1), **INPUT, name="image")
    stem = layer("CONV_2D", "stem", image, **same, **relu)
    x = layer("DEPTHWISE_CONV_2D", "depthwise", stem, depth_multiplier=1, **same, **relu)
    x = layer("CONV_2D", "pointwise", x, **same)
    x = m.op("ADD", [stem, x], activation("residual"), **relu)
    halve = {
        "padding": "VALID",
        "stride_h": 2,
        "stride_w": 2,
        "filter_height": 2,
        "filter_width": 2,
    }
    x = m.op("MAX_POOL_2D", [x], m.like(x, (1, 4, 4, CHANNELS), name="pool"), **halve)
    flat = (1, 4 * 4 * CHANNELS)
    x = m.op("RESHAPE", [x, m.constant(flat, name="flat/shape")], m.like(x, flat, name="flat"))
    x = layer("FULLY_CONNECTED", "logits", x, fused_activation_function="NONE")
    y = m.op("SOFTMAX", [x], m.tensor("int8", (1, 10), 1 / 256, -128, name="scores"), beta=1.0)
    return m.output(y).signature("serving_default").to_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", type=Path, default=HERE, help="the folder to write to")
    folder = parser.parse_args().output

    digits, rng = load_digits(), np.random.default_rng(0)
    order = rng.permutation(len(digits.target))
    images, labels = digits.images[order, ..., None] / 16, digits.target[order]
    weights, biases = train(images[HELD_OUT:], labels[HELD_OUT:], rng)
    model = quantize(weights, biases, images[HELD_OUT:])

    images, labels = images[:HELD_OUT], labels[:HELD_OUT]
    codes = (np.round(images / INPUT["scale"]) + INPUT["zero_point"]).astype(np.int8)[:, None]
    litert = Oracle("litert", model)
    answers = {
        "float, NumPy": forward(weights, biases, images)["logits"].argmax(1),
        "int8, LiteRT": np.array([litert.run([code])[0].argmax() for code in codes]),
    }
    for name, answer in answers.items():
        print(f"{name}: {np.sum(answer == labels)} of {HELD_OUT} held-out digits right")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "digits_int8.tflite").write_bytes(model)
    np.save(folder / "digit.npy", codes[0])
    print(f"wrote digits_int8.tflite, and digit.npy, a held-out {labels[0]}")


if __name__ == "__main__":
    main()
