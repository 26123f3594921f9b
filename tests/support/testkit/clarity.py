"""Finding expressions that a reader is likely to misread."""

import ast

_SHIFTS, _MASKS = (ast.LShift, ast.RShift), (ast.BitAnd, ast.BitOr, ast.BitXor)
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)
_SEQUENCES = (ast.List, ast.Tuple, ast.JoinedStr, ast.ListComp)
_TESTS = ("bool", "any", "all", "isinstance")


def _is(node, operators):
    return isinstance(node, ast.BinOp) and isinstance(node.op, operators)


def bare_operands_of_bit_operators(tree):
    """`a << b + c`, `a + b >> c` and `a >> b & c`, whose order few readers know by heart."""
    for outer in (node for node in ast.walk(tree) if _is(node, _SHIFTS + _MASKS)):
        # Parentheses around an operand are part of the outer text, but not of the operand's.
        left, right = outer.left, outer.right
        starts_together = (left.lineno, left.col_offset) == (outer.lineno, outer.col_offset)
        ends = [(node.end_lineno, node.end_col_offset) for node in (right, outer)]
        for operand, is_bare in ((left, starts_together), (right, ends[0] == ends[1])):
            if is_bare and _is(operand, _ARITHMETIC + _SHIFTS):
                yield operand


def _is_sequence(node):
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return is_text or isinstance(node, _SEQUENCES)


def _is_boolean(node):
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.BoolOp(values=values):
            return any(map(_is_boolean, values))
        case ast.Call(func=ast.Name(id=name)):
            return name in _TESTS
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name.startswith(("is_", "has_"))
    return False


def sequences_times_booleans(tree):
    """`"s" * (count > 1)`, as far as the text shows that the factor is a boolean."""
    for product in (node for node in ast.walk(tree) if _is(node, ast.Mult)):
        factors = product.left, product.right
        if any(map(_is_sequence, factors)) and any(map(_is_boolean, factors)):
            yield product
