"""WHILE: a loop where its shapes stay the same, and otherwise unrolled."""

from collections.abc import Sequence

from tosa_lower.armnn_graph import Layer, Network, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import LimitError, UnsupportedError
from tosa_lower.importers.tflite import subgraphs
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.subgraphs import Argument
from tosa_lower.importers.tflite.tensor_list import TensorList

MAX_UNROLLED_STEPS = 4000


@reads("WHILE")
def while_(op: Operator) -> Sequence[Tensor]:
    loop = _Loop(op, subgraphs.arguments_of(op))
    results = None if loop.is_static else _unrolled(op)
    return subgraphs.bound(op, loop.added() if results is None else results)


def _subgraphs(op: Operator) -> tuple[int, int]:
    options = op.options("WhileOptions")
    return options.cond_subgraph_index, options.body_subgraph_index


class _Loop:
    """The networks of a While layer that starts from `arguments`."""

    def __init__(self, op: Operator, arguments: list[Argument]) -> None:
        test, body = _subgraphs(op)
        graph = op.scope.model.subgraph(body)
        require(
            len(graph.inputs) == len(graph.outputs) == len(arguments),
            f"subgraph {body} does not take and give {len(arguments)} tensors",
        )
        self.op, self.arguments = op, arguments
        self.variables = subgraphs.variables_for(op, test, body)
        # Weights and sizes that pass through unchanged are constants inside the loop too.
        constants = subgraphs.constants_among(arguments)
        self.invariant = {i for i in constants if graph.inputs[i] == graph.outputs[i]}
        if len(self.invariant) == len(subgraphs.tensors_of(arguments)):
            self.invariant = set()  # TOSA's loop needs an operand
        self.body = self._body(body)
        while (prepared := list(map(self._prepared, self.arguments, self.body.results))) != (
            self.arguments
        ):
            self.arguments = prepared
            self.body = self._body(body)
        self.test = subgraphs.nested(
            op,
            test,
            self.arguments,
            self.variables,
            constants=self.invariant,
            returns_variables=False,
        ).network

    def _body(self, index: int) -> subgraphs.Nested:
        same = self.invariant
        return subgraphs.nested(
            self.op, index, self.arguments, self.variables, constants=same, dropped=same
        )

    def _prepared(self, before: Argument, after: Argument) -> Argument:
        """A list that nothing was written to gets zeros of the shape that the body writes."""
        if not (isinstance(before, TensorList) and isinstance(after, TensorList)):
            return before
        if before.items or not after.items or before.length != after.length:
            return before
        element = after.items.info.with_shape(after.items.shape[1:])
        return before._replace(items=subgraphs.filled(self.op, before.length, element))

    @property
    def _keeps_shapes(self) -> bool:
        network, form = self.body.network, subgraphs.form
        ends = (network.inputs.values(), network.outputs.values())
        before, after = ([tensor.shape for tensor in tensors] for tensors in ends)
        forms = (list(map(form, side)) for side in (self.arguments, self.body.results))
        return before == after and next(forms) == next(forms)

    @property
    def _stand_ins(self) -> list[Layer]:
        return _needed_stand_ins(self.body.network) + _needed_stand_ins(self.test)

    @property
    def is_static(self) -> bool:
        return self._keeps_shapes and not self._stand_ins

    def added(self) -> list[Argument]:
        """Add the layer, and return its results. Lowering reports any stand-in inside it."""
        op = self.op
        if not self._keeps_shapes:
            raise UnsupportedError(
                subgraphs.first_refusal(op, self._stand_ins)
                or "the loop's tensors change shape, and its number of steps is not known"
                " while converting; TOSA's shapes are static"
            )
        carried = subgraphs.tensors_of(subgraphs.without(self.arguments, self.invariant))
        layer = layers.While(self.test, self.body.network)
        outputs = op.layers(layer, *carried, *self.variables.values())
        return subgraphs.returned(op, self.arguments, outputs, self.variables, self.invariant)


def _needed_stand_ins(network: Network) -> list[Layer]:
    needed = network.needed()
    return [
        layer
        for layer in network.layers
        if isinstance(layer.descriptor, layers.StandIn) and not needed.isdisjoint(layer.outputs)
    ]


def _unrolled(op: Operator) -> list[Argument] | None:
    """The results of the body, repeated; None if the count is unknown or a step is refused."""
    (test, body), arguments = _subgraphs(op), subgraphs.arguments_of(op)
    added, variables = op.scope.network.layers, dict(op.scope.variables)
    for step in range(MAX_UNROLLED_STEPS + 1):
        verdict = subgraphs.tensors_of(subgraphs.inline(op, test, arguments))
        if len(verdict) != 1 or verdict[0].data is None:
            break
        if not verdict[0].data.any():
            return arguments
        before = len(added)
        arguments = subgraphs.inline(op, body, arguments)
        if any(type(layer.descriptor) is layers.StandIn for layer in added[before:]):
            break
        # The body may broadcast an initial value. After one step the shapes may then be fixed.
        if step == 0 and (rest := _Loop(op, arguments)).is_static:
            return rest.added()
    else:
        raise LimitError(
            "its shapes change from step to step, and unrolling it passes the limit of"
            f" {MAX_UNROLLED_STEPS:,} steps"
        )
    op.scope.variables.update(variables)
    return None
