"""Copies of blocks and graphs, which share only the data of constants."""

from collections.abc import Mapping
from dataclasses import replace

from tosa_lower.tosa_ir import Block, Graph, Operator, Value


def copied_block(block: Block, given: Mapping[Value, Value] | None = None) -> Block:
    """Its operators keep their order. `given` has the values that stand for some of its own."""
    copies = dict(given or {})

    def copied(values: list[Value]) -> list[Value]:
        copies.update({value: replace(value) for value in values if value not in copies})
        return [copies[value] for value in values]

    operators = [
        Operator(x.op, copied(x.inputs), copied(x.outputs), dict(x.attributes), x.location)
        for x in block.operators
    ]
    return Block(block.name, copied(block.inputs), copied(block.outputs), operators)


def copied_graph(graph: Graph) -> Graph:
    return replace(graph, blocks={name: copied_block(x) for name, x in graph.blocks.items()})
