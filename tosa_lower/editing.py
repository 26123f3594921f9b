"""The one way to walk and edit a graph, be it a Network of layers or a Block of TOSA operators."""

from collections.abc import Collection, Container, Iterable, Sequence
from functools import cached_property
from itertools import count
from math import inf
from typing import Any, Generic, Protocol, Self, TypeVar

from tosa_lower.errors import InputError, MappingError

_SPARE_ROUNDS = 100


def require_progress(rewrite: object, rounds: int, nodes: int) -> None:
    """Stop a rewrite that has changed a graph in more rounds than one for each node needs."""
    if rounds > nodes + _SPARE_ROUNDS:
        name = getattr(rewrite, "__name__", repr(rewrite))
        raise MappingError(
            f"{name} still changes the graph after {rounds} rounds: it reports a change that it"
            " does not make, or another rewrite undoes it"
        )


class HasOperands(Protocol):
    inputs: Any
    outputs: Any


Node = TypeVar("Node", bound=HasOperands)  # a Layer or an Operator
Edge = TypeVar("Edge")  # a Tensor or a Value


class Editor(Generic[Node, Edge]):
    """Knows each edge's producer and users, and keeps them right through every edit.

    Make edits inside a `with` block, which writes the new order of nodes back to the graph. Each
    edit takes time in proportion to what it touches.
    """

    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._insertions = count()
        self._is_open = False
        #: Whether anything has been edited.
        self.changed = False

    def __enter__(self) -> Self:
        self._is_open = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_open = False
        if self.changed:
            self._nodes[:] = self.nodes()

    def _require_open(self) -> None:
        if not self._is_open:
            usage = f"with {type(self).__name__}(...) as editor"
            raise InputError(f"this edit would never reach the graph; make it inside `{usage}`")

    # Walking

    def nodes(self) -> list[Node]:
        """The nodes as they are now, in execution order. Edits do not disturb this list."""
        return self.in_order(self._places) if self.changed else list(self._nodes)

    def __contains__(self, node: Node) -> bool:
        return node in self._places

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._places.__getitem__)

    def producer(self, edge: Edge) -> Node | None:
        """The node that computes `edge`; None for an input of the graph."""
        return self._producers.get(edge)

    def users(self, edge: Edge) -> list[Node]:
        """The nodes that read `edge`, each once."""
        return list(self._users_of(edge))

    def is_output(self, edge: Edge) -> bool:
        """Whether `edge` is seen from outside the graph."""
        raise NotImplementedError

    def is_used(self, edge: Edge) -> bool:
        return bool(self._users_of(edge)) or self.is_output(edge)

    def only_user(self, edge: Edge) -> Node | None:
        """The one node that reads `edge`, if nothing else sees it."""
        users = self._users_of(edge)
        return next(iter(users)) if len(users) == 1 and not self.is_output(edge) else None

    def _users_of(self, edge: Edge) -> Collection[Node]:
        users = self._users.get(edge, ())
        if not users and edge in self._places:
            raise InputError("it is tensors that have users; give one of its `outputs`")
        return users

    def upstream(self, edges: Iterable[Edge], cuts: Container[Edge] = ()) -> list[Node]:
        """The nodes that compute `edges` from `cuts` and the graph's inputs, in execution order."""
        found: set[Node] = set()
        pending = list(edges)
        while pending:
            edge = pending.pop()
            for node in () if edge in cuts else self._writers(edge):
                if node not in found:
                    found.add(node)
                    pending += node.inputs
        return self.in_order(found)

    # Editing

    def insert(self, node: Node, before: Node | None = None) -> None:
        """Add a node just ahead of `before`, or at the end. Its inputs must exist by then."""
        self._require_open()
        parent = (len(self._nodes), inf) if before is None else self._places[before]
        self._producers.update(dict.fromkeys(node.outputs, node))
        self._link(node)
        self._places[node] = (*parent[:-1], next(self._insertions), inf)
        self.changed = True

    def move(self, node: Node, *, before: Node) -> None:
        """Move a node to just ahead of `before`. Its inputs must exist by then."""
        if node is not before:
            self.insert(node, before)

    def set_inputs(self, node: Node, inputs: Sequence[Edge]) -> None:
        self._unlink(node)
        node.inputs = type(node.inputs)(inputs)
        self._link(node)
        self.changed = True

    def replace(self, old: Edge, new: Edge, *, keeping: Container[Node] = ()) -> None:
        """Make the graph's outputs and the users of `old`, apart from `keeping`, take `new`."""
        for node in self.users(old):
            if node not in keeping and new not in node.outputs:  # `new` may be computed from `old`
                self.set_inputs(node, [new if edge is old else edge for edge in node.inputs])
        if self.is_output(old):
            self._replace_output(old, new)
        self.changed = True

    def erase(self, node: Node) -> None:
        """Remove a node whose results nothing uses."""
        if any(map(self.is_used, node.outputs)):
            raise ValueError(f"{node!r} cannot be erased, as its result is still used")
        self._require_open()
        self._unlink(node)
        for edge in node.outputs:
            self._producers.pop(edge, None)
        del self._places[node]
        self.changed = True

    def erase_unused(self, *nodes: Node) -> None:
        """Erase those of `nodes` that nothing needs, and then whatever only they needed."""
        pending = list(nodes)
        while pending:
            node = pending.pop()
            is_needed = self._has_effects(node) or any(map(self.is_used, node.outputs))
            if not is_needed and node in self._places:
                self.erase(node)
                pending += filter(None, map(self.producer, node.inputs))

    # What differs between the two graphs

    def _replace_output(self, old: Edge, new: Edge) -> None:
        raise NotImplementedError

    def _has_effects(self, node: Node) -> bool:
        return False

    def _writers(self, edge: Edge) -> Sequence[Node]:
        node = self.producer(edge)
        return () if node is None else (node,)

    # The indexes are made when first needed, so that a walk which finds nothing costs little.

    @cached_property
    def _places(self) -> dict[Node, tuple[float, ...]]:
        """Each node's sort key. A new node's key extends its successor's, so no other changes."""
        return {node: (index, inf) for index, node in enumerate(self._nodes)}

    @cached_property
    def _producers(self) -> dict[Edge, Node]:
        return {edge: node for node in self._places for edge in node.outputs}

    @cached_property
    def _users(self) -> dict[Edge, dict[Node, None]]:
        users: dict[Edge, dict[Node, None]] = {}
        for node in self._places:
            for edge in node.inputs:
                users.setdefault(edge, {})[node] = None
        return users

    def _link(self, node: Node) -> None:
        users = self._users
        for edge in node.inputs:
            users.setdefault(edge, {})[node] = None

    def _unlink(self, node: Node) -> None:
        for edge in node.inputs:
            self._users[edge].pop(node, None)
