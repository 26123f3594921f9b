"""Recurrent layers as TensorFlow's converter writes them when it does not fuse them."""

import numpy as np

from testkit.tflite_builder import Model

#: How a loop collects its steps. There is also "flex", which only TensorFlow runs.
BUILTIN_FORMS = ("slices", "strided slices", "growing")
UNITS = 4


def scalar(graph, operator, x, y, dtype="int32"):
    y = graph.constant(y) if isinstance(y, int) else y
    return graph.op(operator, [x, y], graph.tensor(dtype, ()), **_no_options(operator))


def _no_options(operator):
    return {"pot_scale_int16": False} if operator in ("ADD", "SUB") else {}


def vector(graph, *entries):
    """The entries, which are numbers or computed scalars, packed."""
    parts = [graph.constant(e) if isinstance(e, int) else e for e in entries]
    return graph.op("PACK", parts, graph.tensor("int32", [len(parts)]), values_count=len(parts))


def varying(graph, like):
    rank = len(like.shape)
    return graph.like(like, [1] * rank, signature=[-1] * rank)


def flex(graph, name, inputs, outputs=None, options=b""):
    """A Flex operator, whose result is a list unless `outputs` is given."""
    return graph.custom(f"Flex{name}", inputs, outputs or graph.tensor("variant", ()), options)


def loop(m, carried, limit, step):
    """WHILE over a counter and `carried`. `step(body, i, *tensors)` gives their next values."""
    carried = [m.constant(0), *carried]
    test, body = m.subgraph(), m.subgraph()
    (i, *_), (j, *inner) = (
        [graph.input(t.dtype, t.shape, **t.quantization) for t in carried] for graph in (test, body)
    )
    test.output(scalar(test, "LESS", i, limit, "bool"))
    results = step(body, j, *inner)
    body.output(scalar(body, "ADD", j, 1), *results)
    results = [m.like(t, signature=[-1] * len(t.shape)) for t in carried]
    m.op("WHILE", carried, results, cond_subgraph_index=test, body_subgraph_index=body)
    return results[1:]


def _written(body, form, rows, i, item):
    if form == "flex":
        return flex(body, "TensorListSetItem", [rows, i, item])
    shape = (1, *item.shape)
    row = body.op("RESHAPE", [item, body.constant(shape)], body.like(item, shape))
    after = scalar(body, "ADD", i, 1)
    if form == "growing":
        parts = [rows, row]
    elif form == "slices":
        bounds = [(0, 0, 0), (i, -1, -1)], [(after, 0, 0), (-1, -1, -1)]
        head, tail = (
            body.op("SLICE", [rows, *(vector(body, *b) for b in pair)], varying(body, rows))
            for pair in bounds
        )
        parts = [head, row, tail]
    else:
        head, tail = (
            body.op(
                "STRIDED_SLICE",
                [rows, vector(body, bound), vector(body, bound), body.constant([1])],
                varying(body, rows),
                **{mask: 1},
            )
            for bound, mask in ((i, "begin_mask"), (after, "end_mask"))
        )
        parts = [head, row, tail]
    return body.op("CONCATENATION", parts, varying(body, rows), axis=0)


def recurrent(form, steps=5, batch=2, dtype="float32", state_batch=None):
    """h = max(x[i] W, h) - x[i] for each step. The weights pass through the loop, as in Keras 2."""
    m, rng = Model(), np.random.default_rng(0)
    quantization = {"scale": 0.05, "zero_point": 3} if dtype == "int8" else {}
    shape = (steps, batch, UNITS)
    x = m.input(dtype, shape, name="x", signature=[steps, -1, UNITS], **quantization)
    codes = rng.integers(-100, 100, (UNITS, UNITS))
    weights = m.constant(codes, dtype, 0.005) if quantization else m.constant(codes / 200, dtype)
    if state_batch is None:
        row = m.op("GATHER", [x, m.constant(0)], m.like(x, shape[1:]), axis=0)
        state = m.op("MAXIMUM", [row, row], m.like(row))
    else:
        state = m.constant(np.zeros((state_batch, UNITS)), dtype, **quantization)
    element = m.constant([-1, UNITS])
    if form == "flex":
        rows = flex(m, "TensorListReserve", [element, m.constant(steps)])
        source = flex(m, "TensorListFromTensor", [x, element])
    else:
        length = 0 if form == "growing" else steps
        rows, source = m.constant(np.zeros((length, batch, UNITS)), dtype, **quantization), x

    def step(body, i, rows, h, source, w):
        now = body.like(x, shape[1:])
        if form == "flex":
            flex(body, "TensorListGetItem", [source, i, body.constant([-1, UNITS])], now)
        else:
            body.op("GATHER", [source, i], now, axis=0)
        mixed = body.op("FULLY_CONNECTED", [now, w, None], body.like(now), keep_num_dims=False)
        h = body.op("MAXIMUM", [mixed, h], body.like(now))
        h = body.op("SUB", [h, now], body.like(now), pot_scale_int16=False)
        return _written(body, form, rows, i, h), h, source, w

    rows, state, _, _ = loop(m, [rows, state, source, weights], steps, step)
    if form == "flex":
        rows = flex(m, "TensorListStack", [rows, element], m.like(x))
    return m.output(rows, state).to_bytes()
