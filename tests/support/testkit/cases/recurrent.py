import numpy as np

from testkit.cases import narrowings
from testkit.cases.draw import between
from testkit.cases.table import HYBRID, case, micro_is_wrong

STEPS = 4
GATES = ("input", "forget", "cell", "output")


def prepare_cells(d):
    d.prepare_sums()
    d.omit(narrowings.NONFINITE_STATE, "nan", "infinite")


def sequence(d, batch, time_major, depth, time):
    return (time, batch, depth) if time_major else (batch, time, depth)


def floats(d, size, centre=0.0):
    return d.constant(d.rng.normal(centre, 0.3, size), "float32")


def hybrid_options(d):
    asymmetric = d.chance()
    return {"asymmetric_quantize_inputs": asymmetric} if d.hybrid else {}


def rnn_cell(d, batch, depth):
    units = d.int(1, 6)
    weights = [d.weights((units, depth), 2 * depth), d.weights((units, units), 4 * units)]
    return [*weights, floats(d, units), d.variable("float32", (batch, units))], units


def rnn_options(d):
    activation = d.choice("TANH", "TANH", "RELU", "RELU6", "RELU_N1_TO_1", "NONE")
    return {"fused_activation_function": activation, **hybrid_options(d)}


@case("RNN", "float32 float32/int8", steps=STEPS, known=(HYBRID,))
def rnn(d):
    prepare_cells(d)
    x = d.x((d.int(1, 3), d.int(1, 6)))
    cell, units = rnn_cell(d, *x.shape)
    d.emit([x, *cell], d.result((x.shape[0], units)), **rnn_options(d))


@case("UNIDIRECTIONAL_SEQUENCE_RNN", "float32 float32/int8", steps=STEPS, known=(HYBRID,))
def sequence_rnn(d):
    prepare_cells(d)
    batch, time, depth, time_major = d.int(1, 3), d.int(1, 4), d.int(1, 6), d.chance()
    x = d.x(sequence(d, batch, time_major, depth, time))
    cell, units = rnn_cell(d, batch, depth)
    d.emit([x, *cell], d.result((*x.shape[:2], units)), time_major=time_major, **rnn_options(d))


def both_directions(d, may_be_time_major=True):
    """The input, the batch size, a second input or None, whether that has weights, and options."""
    batch, time, depth, time_major = d.int(1, 3), d.int(1, 4), d.int(1, 6), d.chance()
    time_major &= may_be_time_major
    x, use = (
        d.x(sequence(d, batch, time_major, depth, time)),
        d.choice(*["none"] * 2, "own", "cross"),
    )
    second = None if use == "none" else d.x(x.shape)
    return x, batch, second, use == "cross", {"time_major": time_major, "merge_outputs": d.chance()}


def both_results(d, x, sizes, options):
    return [
        d.result((*x.shape[:2], n)) for n in ([sum(sizes)] if options["merge_outputs"] else sizes)
    ]


@case(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    "float32 float32/int8",
    steps=STEPS,
    known=(HYBRID,),
)
def bidirectional_rnn(d):
    prepare_cells(d)
    may_be_time_major = not (d.hybrid and d.avoids(narrowings.HYBRID_OPTIONS))
    x, batch, second, cross, options = both_directions(d, may_be_time_major)
    if not (cross or options["time_major"]) and d.avoids(narrowings.BACKWARD_INPUT):
        second = None
    depth = x.shape[2]
    (forward, backward), sizes = zip(*(rnn_cell(d, batch, depth) for _ in range(2)), strict=True)
    extra = [d.weights((units, depth), 2 * depth) if cross else None for units in sizes]
    results = both_results(d, x, sizes, options)
    d.emit([x, *forward, *backward, second, *extra], results, **options, **rnn_options(d))


class LstmCell:
    """The constants and state of one LSTM, in the order of TFLite's operands."""

    def __init__(self, d, x, batch, plain=False, may_normalize=True, sizes=None):
        self.d, self.integer, depth = d, x.scale is not None, x.shape[-1]
        coupled, peephole, projects, self.normalized = (
            not plain and d.chance(0.35) for _ in range(4)
        )
        self.normalized &= may_normalize
        self.gates = GATES[coupled:]
        fewest = 4 if self.normalized and d.avoids(narrowings.FEW_NORMALIZED) else 1
        self.units = units = d.int(fewest, 9)
        keeps_size = peephole and self.integer and d.avoids(narrowings.PROJECTED_PEEPHOLE)
        self.size = size = d.int(1, 5) if projects and not keeps_size else units
        if sizes:
            self.units, self.size = units, size = sizes
            projects |= size != units
        self.hidden = d.variable(d.dtype, (batch, size), **self.near_unit(d.dtype))
        if self.integer:
            self.cell = d.variable("int16", (batch, units), 2.0 ** -d.int(9, 15))
        else:
            self.cell = d.variable("float32", (batch, units))
        from_input = self.each(lambda: d.weights((units, depth), depth))
        recurrent = self.each(lambda: d.weights((units, size), size))
        wide = "int16" if self.integer else None
        peeps = self.each(lambda: d.weights((units,), 8, dtype=wide) if peephole else None)
        self.norms = self.each(self.norm if self.normalized else lambda: None)
        scales = self.norms if self.normalized else from_input
        biases = [scaled and self.bias(x, scaled) for scaled in scales]
        projection = [None, None]
        inner = self.near_unit(d.dtype) if projects else self.hidden.quantization
        if projects:
            if self.integer and d.chance(0.1):  # as from a calibration that saw no negative value
                inner["zero_point"] = -128
            projection[0] = weights = d.weights((size, units), units)
            if d.chance():
                projection[1] = d.bias(size, d.tensor(d.dtype, (), **inner), weights)
        self.weights = [*from_input, *recurrent, *peeps[:2], peeps[3], *biases, *projection]
        self.intermediates = []
        if self.integer:
            self.intermediates = [d.tensor("int16", (0,), d.scale(2**-12)) for _ in GATES]
            self.intermediates.append(d.tensor("int8", (0,), **inner))

    def each(self, make):
        return [make() if gate in self.gates else None for gate in GATES]

    def near_unit(self, dtype):
        if not self.integer:
            return {}
        zero_point = self.d.choice(0, -1, self.d.int(-30, 30)) if dtype == "int8" else 0
        return {"scale": self.d.quantization(dtype, 0.8)["scale"], "zero_point": zero_point}

    def norm(self):
        if not self.integer:
            return floats(self.d, self.units, centre=0.6)
        return self.d.constant(
            self.d.rng.integers(-8000, 32767, self.units), "int16", self.d.scale(2**-15)
        )

    def bias(self, x, scaled):
        if not self.integer:
            return floats(self.d, self.units)
        if not self.normalized:
            return self.d.bias(self.units, x, scaled, "int64" if x.dtype == "int16" else "int32")
        scale = scaled.scale / 1024
        return self.d.constant(
            np.round(self.d.rng.normal(0, 0.3, self.units) / scale), "int32", scale
        )


def lstm_input(d, shape):
    return d.x(shape, reach=2)


def lstm_options(d):
    activation = "TANH"
    if d.dtype == "float32" and d.chance(0.3):
        activation = d.choice("RELU_N1_TO_1", "RELU6", "RELU")
        activation = activation if d.avoids(narrowings.LINEAR_CELL) else "NONE"
    return {
        "fused_activation_function": activation,
        "cell_clip": d.choice(0.0, 10.0, 0.7),
        "proj_clip": d.choice(0.0, 0.0, 0.4),
        **hybrid_options(d),
    }


def emit_lstm(d, x, cell, **options):
    is_old = not cell.normalized and d.chance(0.2)  # old models have 20 operands
    if cell.integer and len(x.shape) == 3 and d.avoids(narrowings.BEYOND_ONLY_ORACLE):
        is_old = False
    norms = [] if is_old else cell.norms
    y = d.like(cell.hidden, (*x.shape[:-1], cell.size))
    operands = [x, *cell.weights, cell.hidden, cell.cell, *norms]
    d.emit(operands, y, intermediates=cell.intermediates, **lstm_options(d), **options)


def basic_lstm(d):
    batch, depth, units = d.int(1, 3), d.int(1, 6), d.int(1, 6)
    unit, memory, sums = ((2**-7, 128), (2**-11,), (2**-12,)) if d.dtype == "uint8" else [()] * 3
    wide = "int16" if unit else "float32"
    x = d.x((batch, depth), **dict(zip(("scale", "zero_point"), unit, strict=False)))
    output, cell = (
        d.variable(d.dtype, (batch, units), *unit),
        d.variable(wide, (batch, units), *memory),
    )
    if (unit and d.avoids(narrowings.UINT8_STATE)) or d.chance():
        output = d.x(output.shape, **output.quantization)
        cell = d.x(cell.shape, wide, **cell.quantization)
    weights = d.weights((4 * units, depth + units), 1)
    results = [d.like(output), d.like(cell), d.like(x, (batch, depth + units))]
    results.append(d.tensor(wide, (batch, 4 * units), *sums))
    operands = [x, output, weights, d.bias(4 * units, x, weights), cell]
    d.emit(operands, results, kernel_type="BASIC", fused_activation_function="TANH")


@case(
    "LSTM",
    "float32 int8 uint8 float32/int8",
    steps=STEPS,
    note="uint8 is for the BASIC kind. The kind with 8-bit gates (12 intermediates) is refused.",
    known=(HYBRID,),
)
def lstm(d):
    prepare_cells(d)
    if d.type == "uint8" or (d.type == "float32" and d.chance(0.2)):
        basic_lstm(d)
        return
    x = lstm_input(d, (d.int(1, 3), d.int(1, 6)))
    emit_lstm(d, x, LstmCell(d, x, x.shape[0]))


def beyond_micro(d):
    optional = [*d.operands[9:12], *d.operands[16:18], *d.operands[20:]]
    return any(optional) or d.options["fused_activation_function"] != "TANH"


@case(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "float32 int8 int16 float32/int8",
    steps=STEPS,
    only={"int16": "micro"},
    known=(
        HYBRID,
        micro_is_wrong(
            "TFLite Micro ignores peepholes, projection, layer normalization and, on the cell "
            "state, any activation but TANH.",
            beyond_micro,
        ),
    ),
)
def sequence_lstm(d):
    prepare_cells(d)
    batch, time_major = d.int(1, 3), d.chance()
    x = lstm_input(d, sequence(d, batch, time_major, d.int(1, 6), d.int(1, 4)))
    plain = d.chance() or (d.dtype == "int16" and d.avoids(narrowings.BEYOND_ONLY_ORACLE))
    emit_lstm(d, x, LstmCell(d, x, batch, plain), time_major=time_major)


@case(
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    "float32 float32/int8",
    steps=STEPS,
    known=(HYBRID,),
)
def bidirectional_lstm(d):
    prepare_cells(d)
    x, batch, second, cross, options = both_directions(d)
    if not options["time_major"] and batch > 1 and d.avoids(narrowings.MERGED_BATCHES):
        options["merge_outputs"] = False
    cells, depth = [LstmCell(d, x, batch, may_normalize=False)], x.shape[2]
    sizes = (cells[0].units, cells[0].size) if d.avoids(narrowings.UNEQUAL_DIRECTIONS) else None
    cells.append(LstmCell(d, x, batch, may_normalize=False, sizes=sizes))
    operands = [x, *cells[0].weights, *cells[1].weights]
    operands += [*(t for cell in cells for t in (cell.hidden, cell.cell)), second]
    for cell in cells:
        operands += cell.each(lambda n=cell.units: d.weights((n, depth), depth) if cross else None)
    results = both_results(d, x, [cell.size for cell in cells], options)
    d.emit(operands, results, **options, **lstm_options(d))


@case(
    "SVDF",
    "float32 int8/int16 int8/int8 float32/int8",
    steps=8,
    only={"int8/int8": "micro"},
    note="The type after the stroke is that of the time weights.",
    known=(HYBRID,),
)
def svdf(d):
    prepare_cells(d)
    batch, depth, units, rank, memory = (
        d.int(1, 3),
        d.int(1, 8),
        d.int(1, 5),
        d.int(1, 3),
        d.int(1, 6),
    )
    x, filters = lstm_input(d, (batch, depth)), units * rank
    feature = d.weights((filters, depth), depth, dtype="int8" if d.other_type else None)
    shape = (batch, filters * memory)
    if x.scale is None:
        time, state = d.weights((filters, memory), memory * rank), d.variable("float32", shape)
        options = rnn_options(d)
    else:
        # Converters keep the time weights to 10 bits.
        top = d.choice(512, 512, 512, 32767) if d.other_type == "int16" else 127
        time = d.fixed(
            (filters, memory), d.other_type, between(-top, top), scale=d.scale(0.5 / top)
        )
        zero_point = d.choice(0, d.int(-9, 9)) if d.other_type == "int8" else 0
        state = d.variable(
            d.other_type, shape, d.quantization(d.other_type, 4)["scale"], zero_point
        )
        options = {"fused_activation_function": "RELU"}
    has_bias = d.chance(0.8) or (d.type == "int8/int8" and d.avoids(narrowings.BEYOND_ONLY_ORACLE))
    bias = d.bias(units, state, time, "int32") if has_bias else None
    d.emit([x, feature, time, bias, state], d.result((batch, units), 2), rank=rank, **options)
