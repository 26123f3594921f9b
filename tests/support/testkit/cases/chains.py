"""Short networks: faults that only show between operators, such as a clean-up gone too far."""

import math

from testkit.cases import narrowings
from testkit.cases.table import QUANTIZED, ROWS, case

# Operators whose generators take any operand, and on which the oracles have no known fault.
LINKS = """
    ADD ADD SUB MUL MAXIMUM RELU RELU LEAKY_RELU CONV_2D CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED
    MAX_POOL_2D AVERAGE_POOL_2D MEAN RESHAPE RESHAPE TRANSPOSE TRANSPOSE CONCATENATION SPLIT PAD
    SLICE SOFTMAX
"""


@case("CHAIN", f"float32 {QUANTIZED}")
def chain(d):
    builders = {row.operator: row.build for row in ROWS}
    links = LINKS.split()
    if d.dtype == "uint8" and d.avoids(narrowings.UINT8_FULLY_CONNECTED):
        links.remove("FULLY_CONNECTED")
    d.omit(narrowings.EXTREMES_IN_CHAINS, "nan", "infinite", "huge")
    d.keep_scales_usual(narrowings.INNER_OVERFLOW)
    d.chain = [d.x((1, *d.ints(3, 2, 6)))]
    for _ in range(d.int(2, 6)):
        d.operator = d.choice(*links)
        builders[d.operator](d)
        if math.prod(d.chain[-1].shape) > 2000:
            break
    d.output(d.chain[-1], *(t for t in d.chain[-2:0:-1] if d.chance(0.2)))
