"""A graph in Graphviz's DOT language, with the operators of each source layer in a box."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count

from tosa_lower import provenance
from tosa_lower.errors import printable, shortened
from tosa_lower.tosa_ir.graph import Block, Graph, Operator, Value
from tosa_lower.tosa_ir.naming import assign_names
from tosa_lower.tosa_ir.types import Op

# Light enough for black text, and told apart with any colour vision.
_COLOURS = ("#a6d4f0", "#f7d08a", "#9fdcc6", "#e8bfd6", "#f5f0a3", "#eab592", "#c9c9c9")


def dot_lines(graph: Graph, parts: Mapping[Operator, str] | None = None) -> Iterator[str]:
    """Constants are left out. Operators have their index, and the colour and name of their part."""
    parts, numbers = parts or {}, count()
    colours = {
        name: _COLOURS[i % len(_COLOURS)] for i, name in enumerate(dict.fromkeys(parts.values()))
    }
    yield "digraph tosa {"
    yield '  graph [fontname="Helvetica", fontsize=10, labeljust=l, color=gray];'
    yield '  node [fontname="Helvetica", fontsize=11, shape=box, style=filled, fillcolor=white];'
    yield '  edge [fontname="Helvetica", fontsize=9];'
    for place, block in enumerate(graph.blocks.values()):
        lines = _block_lines(f"b{place}", block, assign_names(block, numbers), parts, colours)
        if block is graph.blocks.get("main"):
            yield from lines
        else:
            yield f"  subgraph cluster_b{place} {{ label={_label(f'block {block.name}')};"
            yield from (f"  {line}" for line in lines)
            yield "  }"
    yield "}"


def _block_lines(
    prefix: str,
    block: Block,
    names: Mapping[Value, str],
    parts: Mapping[Operator, str],
    colours: Mapping[str, str],
) -> Iterator[str]:
    drawn = {
        operator: index
        for index, operator in enumerate(block.operators)
        if operator.op not in (Op.CONST, Op.CONST_SHAPE)
    }
    variables = [value for value in names if value.variable is not None]
    nodes = {value: f"{prefix}_o{index}" for x, index in drawn.items() for value in x.outputs}
    for index, value in enumerate((*block.inputs, *variables)):
        nodes[value], shape = f"{prefix}_i{index}", "cylinder" if value in variables else "ellipse"
        yield f"  {nodes[value]} [label={_label(names[value])}, shape={shape}];"
    by_layer: dict[str, list[Operator]] = defaultdict(list)
    for operator in drawn:
        by_layer[operator.location].append(operator)
    for place, (location, operators) in enumerate(by_layer.items()):
        title = _label(*map(str, provenance.parse(location)[:4]))
        yield f"  subgraph cluster_{prefix}_{place} {{ label={title};" if location else "  {"
        for operator in operators:
            part, index = parts.get(operator, ""), drawn[operator]
            label = _label(f"{index} {operator.op.name}", *operator.called_blocks, part)
            colour = f', fillcolor="{colours[part]}"' if part else ""
            yield f"    {prefix}_o{index} [label={label}{colour}];"
        yield "  }"
    for operator, index in drawn.items():
        for value in dict.fromkeys(operator.inputs):
            if value in nodes:
                yield f"  {nodes[value]} -> {prefix}_o{index} [label={_label(value.type)}];"
        for value in operator.outputs:
            if value.variable is not None:
                yield f"  {prefix}_o{index} -> {nodes[value]} [style=dashed, constraint=false];"
    for index, value in enumerate(block.outputs):
        yield f"  {prefix}_r{index} [label={_label(names[value])}, shape=ellipse];"
        if value in nodes:
            yield f"  {nodes[value]} -> {prefix}_r{index} [label={_label(value.type)}];"


def _label(*lines: str) -> str:
    """Graphviz reads escapes and HTML entities in a label, so a model's names lose their power."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    text = "\\n".join(printable(shortened(line)).translate(escapes) for line in lines if line)
    return f'"{text}"'
