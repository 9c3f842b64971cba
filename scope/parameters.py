"""The parameters that a result came from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..graph.diagram import Diagram
from ..graph.subsystem import Subsystem
from ..graph.values import frozen_value


def with_changes(diagram: Diagram, changes: Mapping[str, Any]) -> Diagram:
    """A copy of a diagram, in which the named parameters have new values."""
    changed = diagram.snapshot()
    by_block: dict[str, dict[str, Any]] = {}
    for name, value in changes.items():
        block_name, _, rest = name.partition(".")
        if rest:
            by_block.setdefault(block_name, {})[rest] = value
        else:
            changed.parameters[name] = frozen_value(value)
    for name, values in by_block.items():
        block = changed.blocks[name]
        if isinstance(block, Subsystem) and (inner := {k: v for k, v in values.items() if "." in k}):
            values = {k: v for k, v in values.items() if k not in inner}
            values["diagram"] = with_changes(block.replace(**values).inner, inner)
        changed.blocks[name] = block.replace(**values)
    return changed
