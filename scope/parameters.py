"""The parameters of a diagram, as they are written and as numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..graph.block import is_settable
from ..graph.declarations import REQUIRED, Count, Option, Timing
from ..graph.diagram import Diagram
from ..graph.language.expressions import parse
from ..graph.subsystem import Subsystem
from ..graph.values import Random, frozen_value, numbers_of, users_copy


def listed(diagram: Diagram, prefix: str = "") -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each block's path and type, with the values that it has and no wire replaces."""
    for name, block in diagram.blocks.items():
        values = {
            key: value
            for key, declaration in block.declared.items()
            if is_settable(declaration)
            and f"{name}.{key}" not in diagram.wires
            and (value := block.scope[key]) is not None
            and value is not REQUIRED
            and not (isinstance(value, Diagram | dict) or (isinstance(value, tuple) and not value))
        }
        yield prefix + name, type(block).__name__, values
        if isinstance(block, Subsystem):
            yield from listed(block.inner, f"{prefix}{name}.")


def parameter_names(diagram: Diagram) -> list[str]:
    return [*diagram.parameters, *(f"{path}.{key}" for path, _, values in listed(diagram) for key in values)]


def value_of(diagram: Diagram, name: str, dt: float | None) -> Any:
    """What a parameter stands for, with any expression worked out."""
    first, _, rest = name.partition(".")
    if not rest:
        return _numbers(diagram, diagram.parameters[name], dt)
    block = diagram.blocks[first]
    if isinstance(block, Subsystem) and rest not in block.class_declarations:
        outside = {k: _numbers(diagram, v, dt) for k, v in block.given.items() if k in block.inner.parameters}
        return value_of(block.inner.with_parameters(outside), rest, dt)
    value, declaration = block.scope[rest], block.declared[rest]
    if isinstance(declaration, Count):
        return int(_numbers(diagram, value, dt)) if isinstance(value, str) else value
    if value is None:
        return dt if isinstance(declaration, Timing) else None
    return value if isinstance(declaration, Option) else _numbers(diagram, value, dt)


def _numbers(diagram: Diagram, value: Any, dt: float | None) -> Any:
    """Chains can be long, so each parameter in them is worked out once, and without recursion."""
    own, known = diagram.parameters, dict[str, Any]()
    pending = _needs(diagram, value)
    waiting = set[str]()
    while pending:
        if (name := pending[-1]) in known:
            pending.pop()
        elif name in waiting:
            known[pending.pop()] = _worked_out(own[name], {"dt": dt} | known)
        else:
            waiting.add(name)
            pending += _needs(diagram, own[name])
    return _worked_out(value, {"dt": dt} | known)


def _needs(diagram: Diagram, value: Any) -> list[str]:
    value = frozen_value(value)
    texts = [value] if isinstance(value, str) else value.texts if isinstance(value, Random) else []
    names = (name for text in texts for name in parse(text).names_among([*diagram.parameters, "dt"]).values())
    return [name for name in names if name in diagram.parameters]


def _worked_out(value: Any, known: dict[str, Any]) -> Any:
    if isinstance(value, str):
        # A name alone may stand for a sparse matrix, which no formula can give.
        return known[text] if (text := value.strip()) in known else parse(value).number(known)[()]
    return users_copy(numbers_of(frozen_value(value), lambda part: np.asarray(_worked_out(part, known))))
