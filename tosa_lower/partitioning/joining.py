"""The parts of a partition as one graph again."""

from collections.abc import Container

from tosa_lower.errors import InvalidGraphError, printable
from tosa_lower.partitioning.copying import copied_block
from tosa_lower.partitioning.parts import GraphPart, Wiring
from tosa_lower.partitioning.variables import LiftedVariable
from tosa_lower.tosa_ir import Block, Graph, Op, Operator, Value

#: The domain of the CUSTOM operator that stands for a part which is handed over.
PART_DOMAIN = "tosa-lower.part"
_BLOCK_KEYS = {"then_graph", "else_graph", "cond_graph", "body_graph"}


class _Wires:
    """The tensors that parts can read, by name."""

    def __init__(self) -> None:
        self._values: dict[str, Value] = {}

    def add(self, like: Value, owner: str) -> Value:
        if like.name in self._values:
            raise _miswired(f'{owner} gives "{like.name}", which is given already')
        return self._values.setdefault(like.name, Value(like.name, like.dtype, like.shape))

    def find(self, name: str, like: Value, owner: str) -> Value:
        if (found := self._values.get(name)) is None:
            raise _miswired(f'{owner} takes "{name}", which nothing before it gives')
        if found.type != like.type:
            raise _miswired(f'{owner} takes "{name}" as {like.type}, but it is {found.type}')
        return found


def _miswired(problem: str) -> InvalidGraphError:
    return InvalidGraphError(printable(problem))


def joined(
    wiring: Wiring, handed_over: Container[GraphPart] = ()
) -> tuple[Graph, dict[Operator, GraphPart]]:
    """The graph, and the part of each operator. A part that is `handed_over` is a CUSTOM."""
    wires, main = _Wires(), Block()
    graph, owners = Graph({"main": main}), dict[Operator, GraphPart]()
    main.inputs = [wires.add(value, "the list of inputs") for value in wiring.inputs]
    variables = [
        Value("", x.current.dtype, x.current.shape, x.initial, x.variable) for x in wiring.state
    ]
    currents = [wires.add(state.current, "the state") for state in wiring.state]
    holders = {state.variable: "the state" for state in wiring.state}
    for part in wiring.parts:
        for variable in part.graph.variables():
            if (holder := holders.setdefault(variable.variable or "", part.name)) != part.name:
                raise _miswired(f'both {holder} and {part.name} hold "{variable.variable}"')
        owner = f"part {part.name}"
        inputs = [wires.find(value.name, value, owner) for value in part.inputs]
        outputs = [wires.add(value, owner) for value in part.outputs]
        if part in handed_over:
            names = {"operator_name": part.name, "domain_name": PART_DOMAIN}
            call = Operator(
                Op.CUSTOM, inputs, outputs, {**names, "implementation_attrs": b""}, owner
            )
            blocks = [Block(operators=[call])]
        else:
            blocks = _blocks_of(part, [*inputs, *outputs])
        main.operators += blocks[0].operators
        graph.blocks.update({block.name: block for block in blocks[1:]})
        owners.update({operator: part for block in blocks for operator in block.operators})
    main.outputs = [wires.find(x.name, x, "the list of outputs") for x in wiring.outputs]
    nexts = [wires.find(state.next, state.current, "the state") for state in wiring.state]
    lifted = list(map(LiftedVariable, variables, currents, nexts))
    read = {value for operator in main.operators for value in operator.inputs}
    read.update(main.outputs, nexts)
    main.operators[:0] = [variable.read() for variable in lifted if variable.current in read]
    main.operators += [x.write() for x in lifted if x.next is not x.current]
    return graph, owners


def _blocks_of(part: GraphPart, boundary: list[Value]) -> list[Block]:
    """Copies, the entry block first. The others get names that no other part has."""
    own = [*part.inputs, *part.outputs]
    if any(value.data is not None or value.variable is not None for value in own):
        raise _miswired(f"part {part.name} has a constant or a variable as an input or output")
    blocks = [copied_block(part.graph.main, dict(zip(own, boundary, strict=True)))]
    blocks += [copied_block(x) for name, x in part.graph.blocks.items() if name != "main"]
    for block in blocks:
        block.name = f"{part.name}/{block.name}"
        for operator in block.operators:
            for key in operator.attributes.keys() & _BLOCK_KEYS:
                operator.attributes[key] = f"{part.name}/{operator.attributes[key]}"
    return blocks
