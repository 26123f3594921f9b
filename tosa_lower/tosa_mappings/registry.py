"""Which function maps which layer type."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple, TypeVar

from tosa_lower.armnn_graph import Descriptor
from tosa_lower.errors import InputError, UnsupportedError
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


standard = Mappings("tosa-lower")  # importing a file of `ops` adds to it


def _is_built_in(layer_type: type) -> bool:
    return layer_type.__module__.startswith("tosa_lower.armnn_graph.")


@cache
def _import_mappings(family: str) -> None:
    if find_spec(module := f"{__package__}.ops.{family}"):
        import_module(module)


def standard_entry(layer_type: type) -> Entry | None:
    """The standard mapping of a layer type, or of the nearest type that it derives from.

    A descriptor in `layers/NAME.py` is mapped in `ops/NAME.py`, which is imported when needed.
    """
    for ancestor in layer_type.__mro__:
        if _is_built_in(ancestor):
            _import_mappings(ancestor.__module__.rpartition(".")[2])
        if ancestor in standard.entries:
            return standard.entries[ancestor]
    return None


class Registry:
    """The standard mappings, with those of one conversion's plug-ins."""

    def __init__(self, plugins: Iterable[Mappings] = ()) -> None:
        self._entries: dict[type, Entry] = {}
        for plugin in plugins:
            for layer_type, entry in plugin.entries.items():
                self._check_claim(layer_type, entry)
            self._entries |= plugin.entries

    def _check_claim(self, layer_type: type[Descriptor], entry: Entry) -> None:
        is_ours = _is_built_in(layer_type)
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

    def is_standard(self, descriptor: Descriptor) -> bool:
        """Whether the layer has a mapping, and no plug-in replaces it."""
        entry = self._inherited(type(descriptor))
        return entry is not None and entry.owner is standard

    def find(self, descriptor: Descriptor) -> Entry:
        entry = self._inherited(type(descriptor))
        if entry is None:
            raise UnsupportedError(f"{type(descriptor).__name__} has no mapping")
        return entry
