"""Checks of the arguments that several studies take."""

from collections.abc import Mapping
from typing import Any

from ..errors import DiagramError
from ..graph.declarations import Count
from ..graph.diagram import Diagram
from ..runtime.settings import Settings


def whole_number(value: Any) -> int:
    if isinstance(value, str):
        raise DiagramError(f"must be a whole number, not {value!r}")
    return int(Count().convert(value))


def tightened(diagram: Diagram, overrides: Mapping[str, Any], *, rtol: float) -> Settings:
    """The diagram's settings, with tolerances tightened to `rtol`, unless the caller gives them."""
    own = Settings.of(diagram.run, overrides)
    factor = min(rtol / own.rtol, 1)
    tight = {"rtol": min(rtol, own.rtol), "atol": own.atol and own.atol * factor}
    return Settings.of(diagram.run, {**tight, **overrides})
