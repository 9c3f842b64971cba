"""Where a diagram comes to rest."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..compiler.expr import Array, Expr
from ..errors import DiagramError, within
from ..graph.assembly.flatten import flatten
from ..graph.diagram import Diagram, snapshot_of
from ..graph.model import Model, address_among
from ..graph.netlist import SOURCES_TIME
from ..graph.standalone import with_inputs_at_zero
from ..graph.values import as_time
from ..scope.events import picked
from .arguments import tightened
from .equations import split
from .point import settable_states, states_named
from .rest import FAR_FUTURE
from .search import Search, Solution


class SteadyState(Mapping[str, Any]):
    """A mapping from each port to its value at rest. Events are left out, as are sources that never rest.

    `states` has every state by name, the hidden ones too, and the time at which the sources were read.
    """

    def __init__(self, found: Solution, restless: Collection[Expr], time: float) -> None:
        self._found, rest = found, found.rest
        self._ports, self._main_ports = dict.fromkeys(rest.model.ports), rest.model.main_ports
        values = split(rest.outputs.value(found.point, found.x), [*rest.ports.values()])
        self._values = {
            name: value[()]
            for (name, formula), value in zip(rest.ports.items(), values, strict=True)
            if formula not in restless and np.isfinite(value).all()
        }
        self.states = found.point.states | rest.by_name(found.x) | {rest.model.now.name: np.asarray(time)}

    @cached_property
    def is_stable(self) -> bool | None:
        """Whether no small disturbance grows exponentially. None with sampled parts, delays or rounding."""
        return self._found.is_stable

    def __getstate__(self) -> dict[str, Any]:
        """The equations stay behind, so the stability is worked out now."""
        return vars(self) | {"is_stable": self.is_stable, "_found": None}

    def __getitem__(self, port: Any) -> Any:
        try:
            address = address_among(port, self._ports, self._main_ports)
            if address.path not in self._values:
                raise DiagramError(f"{address.path} has no steady value")
            return picked(self._values[address.path], address.keys)
        except (DiagramError, IndexError) as error:
            raise KeyError(str(error)) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"SteadyState({ {name: np.asarray(value).tolist() for name, value in self.items()} })"[:2000]


def steady_state(
    diagram: Diagram, /, guess: Mapping[Any, Any] | None = None, *, t: float | None = None, **settings: Any
) -> SteadyState:
    """The values at which a run of the diagram comes to rest, to rounding.

    With a `guess` for some states, it is the steady state nearest to that instead, stable or not.
    With `t`, the sources stand still at that time.
    """
    diagram = with_inputs_at_zero(snapshot_of(diagram))
    with within(diagram.source), np.errstate(all="ignore"):
        # A fixed step would take for ever to reach a slow rest, and a small state may choose the basin.
        own = {"solver": "auto", "record_at": None, "until": 0}
        chosen = tightened(diagram, own | settings, rtol=1e-6)
        netlist = flatten(diagram, chosen.dt)
        with within("t"):
            time = FAR_FUTURE if t is None else as_time(t, may_be_zero=True)
        if t is not None:
            netlist.values[SOURCES_TIME] = np.array(time)
        search = Search(netlist, chosen, partial(_guessed, {} if guess is None else guess))
        found = (search.only_solution() if guess is None else search.nearest()) or search.followed()
        return SteadyState(found, search.restless, time)


def _guessed(guess: Any, model: Model) -> dict[str, Array]:
    if isinstance(guess, SteadyState):
        guess = {name: guess.states[name] for name in settable_states(model) if name in guess.states}
    with within("guess"):
        return states_named(model, guess)
