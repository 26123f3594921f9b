"""Short networks: faults that only show between operators, such as a clean-up gone too far."""

import math

from testkit.cases import narrowings
from testkit.cases.patterns import PATTERNS, link
from testkit.cases.table import QUANTIZED, case, micro_is_wrong

# Operators whose generators take any operand, and on which the oracles have no known fault.
LINKS = """
    ADD ADD SUB MUL MAXIMUM RELU RELU LEAKY_RELU CONV_2D CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED
    MAX_POOL_2D AVERAGE_POOL_2D MEAN RESHAPE RESHAPE TRANSPOSE TRANSPOSE CONCATENATION SPLIT PAD
    SLICE SOFTMAX
"""


def start(d):
    d.operator = "CHAIN"
    d.omit(narrowings.EXTREMES_IN_CHAINS, "nan", "infinite", "huge")
    d.keep_scales_usual(narrowings.DISTANT_SCALES)  # a chain multiplies them together
    d.chain = [d.x((1, *d.ints(3, 2, 6)))]


def finish(d, share_of_outputs):
    d.output(d.chain[-1], *(t for t in d.chain[-2:0:-1] if d.chance(share_of_outputs)))


@case("CHAIN", f"float32 {QUANTIZED}")
def chain(d):
    start(d)
    links = LINKS
    if d.dtype == "uint8" and d.avoids(narrowings.CHAINS_BEYOND_MICRO):
        links = links.replace("FULLY_CONNECTED", "")
    for _ in range(d.int(2, 6)):
        link(d, links)
        if math.prod(d.chain[-1].shape) > 2000:
            break
    finish(d, 0.2)


@case(
    "REWRITTEN_CHAIN",
    f"float32 {QUANTIZED}",
    known=(
        micro_is_wrong(
            "TFLite Micro does not pad SPACE_TO_BATCH_ND with the zero point, and lacks int16.",
            lambda d: any(line[0] == "SPACE_TO_BATCH_ND" for line in d.lines),
        ),
    ),
)
def rewritten_chain(d):
    start(d)
    for _ in range(d.int(1, 2)):
        d.choice(*PATTERNS)(d)
        if math.prod(d.chain[-1].shape) > 2000:
            break
    finish(d, 0.05)
