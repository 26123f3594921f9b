import numpy as np

from testkit.cases import narrowings
from testkit.cases.convolution import image, window
from testkit.cases.table import QUANTIZED, case


@case("MAX_POOL_2D", f"float32 {QUANTIZED}", exact=True)
@case("AVERAGE_POOL_2D", f"float32 {QUANTIZED}")
@case("L2_POOL_2D", "float32")
def pool(d):
    if d.operator == "AVERAGE_POOL_2D":
        d.prepare_sums()
    x = image(d, d.choice(9, 9, 9, 48))
    (height, width), output, options = window(d, x.shape[1:3], dilate=False)
    if d.chance(0.15):  # global
        (height, width), output, options["padding"] = x.shape[1:3], (1, 1), "VALID"
    y = d.relabelled(x, (x.shape[0], *output, x.shape[3]))
    d.emit([x], y, filter_height=height, filter_width=width, **options, **d.activation(y))


@case("REDUCE_WINDOW STABLEHLO_REDUCE_WINDOW", "float32 int32")
def reduce_window(d):
    function = d.choice("ADD", "MAXIMUM", "MINIMUM")
    if function == "ADD":
        d.prepare_sums(terms=3**4)
    else:
        d.omit(narrowings.MAXIMUM_OF_NAN, "nan")
    x = d.main(1, 4)
    rank, stable = len(x.shape), d.operator.startswith("STABLEHLO")
    strides, dilations = d.ints(rank, 1, 2), d.ints(rank, 1, 2)
    pads = [d.ints(2, -(stable and n > 2), stable) for n in x.shape]
    gaps = d.ints(rank, 1, 1 + stable)
    padded = ((np.array(x.shape) - 1) * gaps + 1 + np.sum(pads, axis=1)).tolist()
    taps = [d.int(1, min(3, (n - 1) // e + 1)) for n, e in zip(padded, dilations, strict=True)]
    axes = zip(padded, taps, dilations, strides, strict=True)
    y = d.like(x, [(n - (k - 1) * e - 1) // s + 1 for n, k, e, s in axes])
    start = d.constant({"ADD": d.choice(0, 3), "MAXIMUM": -100, "MINIMUM": 100}[function], d.dtype)
    if not stable:
        shape = [d.constant(values, "int64") for values in (taps, strides, dilations)]
        d.emit([x, start, *shape], y, reduce_function=function)
        return
    body = d.subgraph()
    operands = [body.input(d.dtype, ()), body.input(d.dtype, ())]
    body.output(body.op(f"STABLEHLO_{function}", operands, body.tensor(d.dtype, ())))
    d.emit(
        [x, start],
        y,
        window_dimensions=taps,
        window_strides=strides,
        base_dilations=gaps,
        window_dilations=dilations,
        padding=[n for pad in pads for n in pad],
        body_subgraph_index=body,
    )
