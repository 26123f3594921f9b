"""The kernel of a chain of elementwise operators, such as a quantized add: one loop, in registers.

A variant is compiled for each sequence of steps. Sizes, addresses and constants stay in the task,
so that the layers of a network share their code.
"""

from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    any_lane,
    load,
    loop,
    minimum,
    record,
    splat,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel
from tosa_lower.reference_runner.compiled.vectors import integer, lane_numbers, store_first


class Transfer(Enum):
    """The steps that take no function. Each but a literal has an entry in the task's tables."""

    LITERAL = auto()
    NUMBER = auto()  # the same for all elements
    ADDRESS = auto()  # of a table
    LOAD = auto()
    LOAD_ONE = auto()  # the same for all elements of a piece
    STORE = auto()


class ChainStep(NamedTuple):
    """A function is called with the results of the steps that `operands` numbers, then `choices`.

    The one choice of a literal is its value, and that of a load or store is the elements' width.
    """

    action: Transfer | Callable[..., Expr | tuple[Expr, Expr]]
    operands: tuple[int, ...]
    choices: tuple[Hashable, ...]


class ChainTask(NamedTuple):
    """`constants` has an int64 for each NUMBER and ADDRESS. `pieces` has a row for each piece.

    That holds the number of its elements, then of those from its start to the end of the chunk,
    then an address for each load and store.
    """

    constants: int
    pieces: int
    piece_count: int
    chunk_pieces: int


def _as_words(x: Expr) -> Expr:
    return x.view(np.int32) if x.is_float else x.to(np.int32)


def loaded(address: Expr, width: int, lanes: int) -> Expr:
    """As int32s, but for int48s, which only a RESCALE reads."""
    return load(address, integer(width), lanes).to(integer(max(width, 4)))


def apply_steps(steps: tuple[ChainStep, ...], lanes: int, transfer: Callable[..., Expr]) -> Expr:
    """Do the steps for one vector, and give the lanes in which a REQUIRE fails.

    `transfer` is called with the number and the operands of each step that has no function.
    """
    results: list[Expr] = []
    failed = splat(0, bool, lanes)
    for number, (action, operands, choices) in enumerate(steps):
        given = [results[operand] for operand in operands]
        if isinstance(action, Transfer):
            results.append(transfer(number, *given))
            continue
        result = action(*given, *choices)
        if isinstance(result, tuple):
            result, failed = result[0], failed | result[1]
        results.append(_as_words(result))
    return failed


@kernel
def chain(details: Expr, chunk: Expr, _: Expr, steps: tuple[ChainStep, ...], lanes: int) -> Expr:
    task = record(details, ChainTask)

    def numbers_of(*actions: Transfer) -> list[int]:
        return [number for number, step in enumerate(steps) if step.action in actions]

    results: dict[int, Expr] = {}
    for entry, number in enumerate(numbers_of(Transfer.NUMBER, Transfer.ADDRESS)):
        given = load(task.constants + 8 * entry, np.int64)
        is_number = steps[number].action is Transfer.NUMBER
        results[number] = splat(given, np.int32, lanes) if is_number else given
    streams = numbers_of(Transfer.LOAD, Transfer.LOAD_ONE, Transfer.STORE)
    failures = Local(splat(0, np.int32, lanes))
    first = chunk * task.chunk_pieces
    for piece in loop(first, minimum(first + task.chunk_pieces, task.piece_count)):
        row = task.pieces + piece * (8 * (2 + len(streams)))
        count, room, *addresses = (load(row + 8 * i, np.int64) for i in range(2 + len(streams)))
        places = dict(zip(streams, addresses, strict=True))
        for i in loop(0, count, lanes):

            def transfer(number: int, *x: Expr, i: Expr = i) -> Expr:
                if number in results:
                    return results[number]
                return _transfer(steps[number], lanes, places.get(number, i), i, room - i, *x)  # noqa: B023

            failed = apply_steps(steps, lanes, transfer)
            failures.value |= (failed & (lane_numbers(lanes) < count - i)).to(np.int32)
    return any_lane(failures.value != 0)


def _transfer(step: ChainStep, lanes: int, address: Expr, i: Expr, room: Expr, *x: Expr) -> Expr:
    """A store may spill into the chunk's later pieces, which then overwrite it."""
    (choice,) = step.choices
    assert isinstance(choice, int)
    if step.action is Transfer.LITERAL:
        return splat(choice, np.int32, lanes)
    if step.action is Transfer.LOAD_ONE:
        return splat(load(address, integer(choice)), np.int32, lanes)
    if step.action is Transfer.LOAD:
        return loaded(address + i * choice, choice, lanes)
    store_first(address + i * choice, x[0].to(integer(choice)), room)
    return x[0]
