"""Each operator's own rules. A rule reports what is wrong, and gives the result's shape.

A rule is called with an `Inspection` and the operands, once their number and ranks are right.
It returns None when it cannot tell the shape: after an error, or for an operand known only at
run time.
"""
