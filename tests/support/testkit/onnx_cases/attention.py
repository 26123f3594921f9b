"""The operators of transformers."""

from testkit.onnx_cases.sketch import case

_UNIT = {"least": -1, "most": 1}


@case("Attention")
def attention(d):
    shared, past = d.choice([1, 2, 4]), d.choice([0, 2])
    operands = [
        d.values([2, n, 3, size], **_UNIT) for n, size in ((4, 4), (shared, 4), (shared, 2))
    ]
    settings = d.sometimes(is_causal=d.randint(0, 1), scale=0.3)
    if d.chance():
        operands = [x.swapaxes(1, 2).reshape(2, 3, -1) for x in operands]
        settings |= {"q_num_heads": 4, "kv_num_heads": shared}
    shape = d.choice([(3, 3 + past), (2, 1, 3, 3 + past)])
    allowed = d.values(shape, bool)
    is_additive = d.chance(0.3)
    mask = d.either(d.values(shape) if is_additive else allowed) if d.chance(0.7) else ""
    settings |= {} if is_additive else d.sometimes(softcap=0.5)  # both together are refused
    cache = [d.data([2, shared, past, size], **_UNIT) for size in (4, 2)] if past else []
    if d.opset >= 24 and not past and d.chance():
        cache = ["", "", d.either(d.numbers(2, 1, 3))]
    outputs = d.randint(3, 4) if past else 1
    settings["qk_matmul_output_mode"] = d.choice([0, 3])  # ONNX Runtime has its own 1 and 2
    d.node(*map(d.input, operands), mask, *cache, outputs=outputs, **settings)


@case("RotaryEmbedding")
def rotary_embedding(d):
    rotated = d.choice([0, 4])
    places = d.either(d.rng.integers(0, 7, (2, 3))) if d.chance() else ""
    shape = [*([7] if places else [2, 3]), (rotated or 8) // 2]
    x, waves = (
        d.data(d.choice([(2, 2, 3, 8), (2, 3, 16)]), **_UNIT),
        [d.data(shape, **_UNIT) for _ in "cs"],
    )
    d.node(
        x, *waves, places, rotary_embedding_dim=rotated, interleaved=d.randint(0, 1), num_heads=2
    )


@case("TensorScatter")
def tensor_scatter(d):
    mode, axis, shape = d.choice(["linear", "circular"]), d.choice([1, -2, -1]), [2, 5, 5, 5]
    cache, shape[axis] = d.data(shape), 2
    starts = d.either(d.numbers(2, 0, 3 if mode == "linear" else 12)) if d.chance(0.8) else ""
    d.node(cache, d.data(shape), starts, mode=mode, axis=axis)
