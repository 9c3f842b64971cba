"""Writes a value from the command line into a diagram, as if its file had said so."""

from collections.abc import Iterator
from typing import Any

from ..errors import DiagramError, suggest
from ..graph.block import is_settable
from ..graph.diagram import Diagram
from ..graph.subsystem import Subsystem
from ..graph.values import frozen_value


def changed(diagram: Diagram, name: str, value: Any) -> Diagram:
    """A copy of `diagram` in which the parameter `name` has `value`."""
    if name not in (names := list(_parameter_names(diagram))):
        # One who types `tau` for `axon.tau` is further from the right spelling than `suggest` looks.
        owned = [known for known in names if known.endswith(f".{name}")]
        hint = f"Did you mean '{owned[0]}'?" if owned else suggest(name, names)
        raise DiagramError(f"there is no such parameter. {hint}")
    if name in diagram.wires:
        raise DiagramError(f"it is wired from {diagram.wires[name]}, so a value would have no effect")
    copy = diagram.snapshot()
    if name in diagram.parameters:
        copy.parameters[name] = frozen_value(value)
        return copy
    owner, _, rest = name.partition(".")
    block = diagram.blocks[owner]
    if isinstance(block, Subsystem) and rest not in block.declared:
        rest, value = "diagram", changed(block.inner, rest, value)
    copy.blocks[owner] = block.replace(**{rest: value})
    return copy


def _parameter_names(diagram: Diagram) -> Iterator[str]:
    yield from diagram.parameters
    for owner, block in diagram.blocks.items():
        yield from (f"{owner}.{name}" for name, declared in block.declared.items() if is_settable(declared))
        if isinstance(block, Subsystem):
            yield from (f"{owner}.{name}" for name in _parameter_names(block.inner))
