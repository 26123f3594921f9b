from testkit.cases.draw import INT32_MAX, between, reach
from testkit.cases.table import case

TYPES = "float32 int8 int16 int32"


def mixed(d, graph, x, y, like):
    """x and y through an operator that keeps values small."""
    operator = d.choice("ADD", "SUB")
    return graph.op(operator, [x, y], graph.like(like), pot_scale_int16=False)


def function(d, operands, results):
    """A subgraph from two operands to `results`."""
    graph = d.subgraph()
    x, y = (graph.input(t.dtype, t.shape, **t.quantization) for t in operands)
    if d.chance():
        y = graph.constant(d.rng.integers(-9, 9, y.shape), y.dtype, **y.quantization)
    return graph.output(*(mixed(d, graph, x, y, like) for like in results))


def call(d):
    d.limit_integers(INT32_MAX // 2)
    x = d.main(1, 3)
    results = [d.result(x.shape, 2 * reach(x)) for _ in range(d.int(1, 2))]
    return [x, d.operand(x.shape, reach=reach(x))], results


@case("IF", TYPES, steps=4)
def if_else(d):
    operands, results = call(d)
    condition = d.x(d.choice((), (1,)), "bool", between(0, 1))
    then, otherwise = (function(d, operands, results) for _ in range(2))
    d.emit([condition, *operands], results, then_subgraph_index=then, else_subgraph_index=otherwise)


@case("STABLEHLO_CASE", "float32 int32", steps=4)
def switch(d):
    operands, results = call(d)
    branches = [function(d, operands, results).index for _ in range(d.int(1, 3))]
    index = d.x((), "int32", between(-1, 3))
    d.emit([index, *operands], results, branch_subgraph_indices=branches)


@case("STABLEHLO_COMPOSITE", TYPES, note="Through its decomposition.")
def composite(d):
    operands, results = call(d)
    body = function(d, operands, results)
    d.emit(
        operands,
        results,
        name="test.mix",
        decomposition_subgraph_index=body,
        composite_attributes=[0],
    )


@case("WHILE", TYPES, steps=3, note="See [Loops](converting.md#loops).")
def while_loop(d):
    d.limit_integers(INT32_MAX // 6)
    x, counter = d.main(1, 3), d.choice((), (1,))
    count = d.operand(counter, "int32", between(0, 5))
    carried = [
        d.constant(0, "int32") if counter == () else d.constant([0]),
        count,
        x,
        d.operand(x.shape, reach=reach(x) / 4),
    ]
    condition, body = d.subgraph(), d.subgraph()
    i, limit, _, _ = (condition.input(t.dtype, t.shape, **t.quantization) for t in carried)
    condition.output(condition.op("LESS", [i, limit], condition.tensor("bool", counter)))
    i, limit, total, step = (body.input(t.dtype, t.shape, **t.quantization) for t in carried)
    i = body.op("ADD", [i, body.constant(1)], body.like(i), pot_scale_int16=False)
    body.output(i, limit, mixed(d, body, total, step, total), step)
    results = [d.like(t) for t in carried]
    d.op("WHILE", carried, results, cond_subgraph_index=condition, body_subgraph_index=body)
    d.output(results[0], results[2])


@case("VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE", TYPES, exact=True, steps=5)
def variables(d):
    """A window that slides over a stream, and sometimes a running sum of it."""
    d.limit_integers(INT32_MAX // 6)
    x, length, start = d.x((1, d.int(1, 2), d.int(1, 4))), d.int(1, 3), d.subgraph()
    shape, wider = ((1, n, x.shape[2]) for n in (length, length + x.shape[1]))
    d.op("CALL_ONCE", [], [], init_subgraph_index=start)

    def variable(name, shape):
        first = start.constant(d.rng.integers(-9, 9, shape), d.dtype, **x.quantization)
        start.op("ASSIGN_VARIABLE", [start.handle(name), first], [])
        handle = d.handle(name)
        return handle, d.op("READ_VARIABLE", [handle], d.like(x, shape))

    handle, past = variable("window", shape)
    window = d.op("CONCATENATION", [past, x], d.like(x, wider), axis=1)
    bounds = [d.constant(values) for values in ((0, x.shape[1], 0), wider, (1, 1, 1))]
    kept = d.op("STRIDED_SLICE", [window, *bounds], d.like(past), begin_mask=0)
    d.op("ASSIGN_VARIABLE", [handle, kept], [])
    d.output(window)
    if d.chance():
        handle, total = variable("total", wider)
        d.op("ASSIGN_VARIABLE", [handle, mixed(d, d, total, window, window)], [])
        d.output(d.op("READ_VARIABLE", [handle], d.like(window)))
