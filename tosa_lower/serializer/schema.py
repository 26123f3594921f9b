"""The field numbers of the tables in tosa.fbs. An attribute table's are in the operator table."""

IDENTIFIER = b"TOSA"


class GraphField:
    VERSION, REGIONS = range(2)


class VersionField:
    MAJOR, MINOR, PATCH, DRAFT = range(4)


class RegionField:
    NAME, BLOCKS = range(2)


class BlockField:
    NAME, OPERATORS, TENSORS, INPUTS, OUTPUTS, SHAPES = range(6)


class TensorField:
    NAME, SHAPE, TYPE, DATA, VARIABLE, IS_UNRANKED, VARIABLE_NAME, OFFSET, SIZE = range(9)


class ShapeField:
    NAME, RANK, DATA = range(3)


class OperatorField:
    OP, ATTRIBUTE_TYPE, ATTRIBUTE, INPUTS, OUTPUTS, LOCATION = range(6)


class LocationField:
    TEXT = 0
