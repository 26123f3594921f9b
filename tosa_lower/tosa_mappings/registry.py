"""Which function maps which layer type."""

from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import NamedTuple, TypeVar

from tosa_lower.armnn_graph import Descriptor
from tosa_lower.errors import InputError, UnsupportedError
from tosa_lower.families import search_families
from tosa_lower.tosa_ir import Value

#: Takes a Context, the descriptor and an Operand for each input; gives a Value for each output.
Mapping = Callable[..., Value | Sequence[Value]]
M = TypeVar("M", bound=Mapping)


class Entry(NamedTuple):
    function: Mapping
    owner: "Mappings"
    overrides: bool


class Mappings:
    """A named set of mappings. Making one changes no conversion until it is passed to one."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.entries: dict[type[Descriptor], Entry] = {}

    def maps(self, *layer_types: type[Descriptor], override: bool = False) -> Callable[[M], M]:
        """Register the decorated function for these layer types, and for their subclasses.

        Replacing the mapping of a type that already has one takes `override=True`.
        """

        def register(function: M) -> M:
            for layer_type in layer_types:
                if not (isinstance(layer_type, type) and issubclass(layer_type, Descriptor)):
                    raise InputError(f"{self.name}: {layer_type!r} is not a Descriptor class")
                if layer_type in self.entries:
                    raise InputError(f"{self.name} maps {layer_type.__name__} twice")
                self.entries[layer_type] = Entry(function, self, override)
            return function

        return register


standard = Mappings("tosa-lower")  # importing a family adds to it

_FAMILIES = (
    "convolution",
    "layout",
    "activation",
    "quantization",
    "elementwise",
    "softmax",
    "reduction",
    "pooling",
    "unary",
    "resize",
    "normalization",
    "indexing",
    "blocks",
    "control",
    "recurrent",
    "spectral",
    "framework_adds",
)
_found: dict[type, Entry | None] = {}


def standard_entry(layer_type: type) -> Entry | None:
    """The standard mapping of a layer type, or of the nearest type that it derives from."""

    def own(family: ModuleType) -> Entry | None:
        entries = filter(None, map(standard.entries.get, layer_type.__mro__))
        return next((e for e in entries if e.function.__module__ == family.__name__), None)

    if layer_type not in _found:
        _found[layer_type] = search_families(__package__, _FAMILIES, own)
    return _found[layer_type]


class Registry:
    """The standard mappings, with those of one conversion's plug-ins."""

    def __init__(self, plugins: Iterable[Mappings] = ()) -> None:
        self._entries: dict[type, Entry] = {}
        for plugin in plugins:
            for layer_type, entry in plugin.entries.items():
                self._check_claim(layer_type, entry)
            self._entries |= plugin.entries

    def _check_claim(self, layer_type: type[Descriptor], entry: Entry) -> None:
        is_ours = layer_type.__module__.startswith(Descriptor.__module__.rpartition(".")[0])
        rival = self._inherited(layer_type) if is_ours else self._entries.get(layer_type)
        claim = f'plug-in "{entry.owner.name}" maps {layer_type.__name__}'
        if rival and not entry.overrides:
            raise InputError(f'{claim}, as "{rival.owner.name}" does; it must say override=True')
        if rival and rival.overrides and self._entries.get(layer_type) is rival:
            raise InputError(f'{claim}, which plug-in "{rival.owner.name}" already overrides')

    def _inherited(self, layer_type: type[Descriptor]) -> Entry | None:
        ours = standard_entry(layer_type)
        for ancestor in layer_type.__mro__:
            if ancestor in self._entries:
                return self._entries[ancestor]
            if ours and standard.entries.get(ancestor) is ours:
                return ours
        return None

    def find(self, descriptor: Descriptor) -> Entry:
        entry = self._inherited(type(descriptor))
        if entry is None:
            raise UnsupportedError(f"{type(descriptor).__name__} has no mapping")
        return entry
