from testkit.cases import narrowings
from testkit.cases.table import FLOATS, QUANTIZED, Known, case


@case(
    "RESIZE_BILINEAR",
    f"float32 {QUANTIZED}",
    known=(
        Known(
            "The oracles work out where a float32 sample lies in float32, and TOSA exactly. "
            "The gap grows with the image; the bound is for sizes up to 41.",
            lambda d: d.dtype == "float32",
            bound=1e-5,
        ),
    ),
)
@case("RESIZE_NEAREST_NEIGHBOR", f"{FLOATS} {QUANTIZED} int32 bool", exact=True)
def resize(d):
    if d.operator == "RESIZE_BILINEAR":
        d.prepare_sums()
        d.omit(narrowings.NONFINITE_PIXELS, "nan", "infinite")
    x = d.main(
        4, 4, shape=(d.choice(1, 1, 2), *d.choice(d.ints(2, 1, 7), (1, 1), (16, 33)), d.int(1, 3))
    )
    factor = d.choice(2, 2, 3, 4)
    size = d.choice(
        d.ints(2, 1, 12),
        d.ints(2, 1, 30),
        [min(n * factor, 40) for n in x.shape[1:3]],
        [min((n - 1) * factor + 1, 41) for n in x.shape[1:3]],
        [max(n // factor, 1) for n in x.shape[1:3]],
    )
    corners, centres = d.choice((False, False), (True, False), (False, True))
    is_bilinear = d.operator == "RESIZE_BILINEAR"
    if d.chance(0.1) and not (is_bilinear and d.avoids(narrowings.CORNERS_AND_CENTRES)):
        corners = centres = True
    y = d.relabelled(x, (x.shape[0], *size, x.shape[3]))
    d.emit([x, d.constant(size)], y, align_corners=corners, half_pixel_centers=centres)
