"""The operations' descriptions, from which PyTorch's operators follow."""

from typing import Any, NamedTuple

from quern import _core


class Argument(NamedTuple):
    """An entry of an operation's table. `holds` and `use` name the enumerators of the library."""

    name: str
    kind: str
    holds: str
    use: str
    default: Any
    is_partial: bool
    """Whether a call may leave some of this output as it was."""


class Description(NamedTuple):
    name: str
    keeps_layout: bool
    arguments: tuple[Argument, ...]

    def of_kind(self, *kinds: str) -> list[Argument]:
        return [argument for argument in self.arguments if argument.kind in kinds]

    @property
    def result(self) -> str:
        return self.of_kind("result")[0].name

    @property
    def is_backward(self) -> bool:
        """Such a call has no result. Each of its outputs is a gradient, and may be left out."""
        return self.name.endswith("_backward")


WRITTEN = ("result", "output")
ARRAYS = ("input", "optional_input", *WRITTEN)

DESCRIPTIONS = {
    name: Description(name, keeps_layout, tuple(Argument(*fields) for fields in arguments))
    for name, keeps_layout, arguments in _core.descriptions()
}
