"""Reductions, softmax and normalizations."""

import numpy as np

from testkit.onnx_cases.sketch import case


@case("ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare")
@case("ReduceLogSum ReduceLogSumExp")
def reduce(d):
    shape = d.shape(1, 3)
    if "Log" in d.operator and d.dtype.kind != "f":  # these are refused
        d.dtype = np.dtype(np.float32)
    limits = {"ReduceLogSum": (1, 3), "ReduceProd": (-1.25, 1.25)}.get(d.operator, (-3, 3))
    x = d.data(shape, least=limits[0], most=limits[1])
    settings = d.sometimes(keepdims=d.randint(0, 1), noop_with_empty_axes=d.randint(0, 1))
    d.node_with_lists(x, {"axes": d.axes(len(shape), 0) if d.chance(0.8) else None}, **settings)


@case("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization")
def along_one_axis(d):
    shape = d.shape(2)
    settings = {name: d.randint(0, 1) for name in ("keepdims", "select_last_index")}
    d.node(d.data(shape), **d.sometimes(axis=d.axes(len(shape))[0], p=d.randint(1, 2), **settings))


@case("CumSum CumProd")
def cumulative(d):
    shape = d.shape(1)
    settings = d.sometimes(exclusive=d.randint(0, 1), reverse=d.randint(0, 1))
    d.node(d.data(shape), d.constant(d.axes(len(shape))[0], np.int64), **settings)


@case("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d):
    d.node(d.data(d.shape(3, 5)), **d.sometimes(p=d.randint(1, 3)))


def _epsilon(d):
    return {"epsilon": d.uniform(0.01, 0.5)}


@case("BatchNormalization")
def batch_normalization(d):
    shape, training = d.shape(2, 5), d.has("training_mode") and d.chance(0.3)
    statistics = [d.values(shape[1:2], least=least) for least in (-3, -3, -3, 0.5)]
    settings = {"training_mode": 1, "outputs": 3, "momentum": d.random()} if training else {}
    d.node(d.data(shape), *map(d.either, statistics), **_epsilon(d), **settings)


@case("InstanceNormalization GroupNormalization")
def by_channel(d):
    shape, settings = d.shape(3, 5), _epsilon(d)
    if d.has("num_groups"):
        settings["num_groups"] = d.randint(1, 3)
        shape[1] *= settings["num_groups"]
    d.node(d.data(shape), *(d.either(d.values(shape[1:2])) for _ in range(2)), **settings)


@case("LayerNormalization RMSNormalization")
def by_layer(d):
    shape, is_centred = d.shape(1), d.operator == "LayerNormalization"
    axis = d.axes(len(shape))[0]
    factors = [d.either(d.values(shape[axis:])) for _ in range(d.randint(1, 1 + is_centred))]
    outputs = d.randint(1, 3) if is_centred else 1
    d.node(d.data(shape), *factors, axis=axis, outputs=outputs, **_epsilon(d))


@case("MeanVarianceNormalization")
def mean_variance(d):
    shape = d.numbers(4, 3, 5)
    d.node(d.data(shape), **d.sometimes(axes=sorted(d.sample(range(4), d.randint(2, 4)))))


@case("LRN")
def local_response(d):
    settings = d.sometimes(**{name: d.uniform(0.3, 2) for name in ("alpha", "beta", "bias")})
    d.node(d.data(d.shape(4, 4)), size=d.choice([1, 3, 5]), **settings)
