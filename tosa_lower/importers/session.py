"""The import of one model: its network, its budget, and what becomes of a faulty operator."""

from collections.abc import Callable, Iterable, Sequence

from tosa_lower.armnn_graph import Network, Tensor
from tosa_lower.armnn_graph.ranges import Ranges
from tosa_lower.errors import MappingError, TosaLowerError, UnsupportedError
from tosa_lower.importers.budget import Budget


class Session:
    """What all the graphs of one import share. `is_cut` says that only a part is wanted."""

    def __init__(self, file_bytes: int, *, is_cut: bool = False) -> None:
        self.root, self.budget, self.is_cut = Network(), Budget(file_bytes), is_cut
        self.ranges = Ranges()
        #: Tensors that depend on an operator which could not be imported.
        self.doubtful: set[Tensor] = set()

    def note(self, text: str) -> None:
        """Tell the user, once, how the source was read."""
        if text not in self.root.notes:
            self.root.notes.append(text)

    def attempt(
        self,
        origin: str,
        operands: Iterable[Tensor],
        convert: Callable[[], Sequence[Tensor]],
        stand_in: Callable[[str], Sequence[Tensor]],
    ) -> Sequence[Tensor]:
        """An operator's results: those of `convert()`, or if that fails, of `stand_in(reason)`.

        An unsupported operator gets a stand-in, so that one message can list them all. So does a
        faulty one that a cut may leave out, or whose fault may come from an earlier stand-in.
        """
        in_doubt = bool(self.doubtful) and not self.doubtful.isdisjoint(operands)
        try:
            results = convert()
        except UnsupportedError as problem:
            results, in_doubt = stand_in(str(problem)), True
        except TosaLowerError as problem:
            if isinstance(problem, MappingError) or not (in_doubt or self.is_cut):
                is_placed = str(problem).startswith(origin)  # it comes from a subgraph
                raise type(problem)(problem if is_placed else f"{origin}: {problem}") from None
            results, in_doubt = stand_in("" if in_doubt else str(problem)), True
        if in_doubt:
            self.doubtful.update(results)
        return results
