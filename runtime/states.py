"""Sets a state from outside, whole or in part, however its copies are tiled."""

from typing import Any

import numpy as np

from ..compiler.expr import Role, Variable
from ..errors import DiagramError, within
from ..graph.addresses import Address
from ..graph.declarations import Parameter
from ..graph.diagram import Diagram
from ..graph.values import real_array
from ..scope.events import picked
from ..scope.names import port_named
from .runner import Runner


def state_named(runner: Runner, address: Address, diagram: Diagram) -> Variable | None:
    """The state that a port shows, if it shows one."""
    states = {v.name: v for v in runner.lanes.variables if v.role is Role.STATE and v.origin}
    if address.path in states:
        return states[address.path]
    try:
        return states.get(port_named(diagram, address.path, innermost=True))
    except DiagramError:
        return None


def set_state(runner: Runner, state: Variable, address: Address, value: Any) -> None:
    lanes, axis = runner.lanes, runner.blueprint.source_of(state)[1]
    whole = lanes.read(state)[0, ...] if axis is None else np.moveaxis(lanes.read(state), 0, axis)
    whole = np.array(whole, order="C")
    with within(address):
        array = real_array(value)
        Parameter().check(array)
        try:
            positions = picked(np.arange(whole.size).reshape(whole.shape), address.keys)
        except (IndexError, ValueError) as error:
            raise DiagramError(str(error)) from None
        try:
            whole.reshape(-1)[positions] = np.broadcast_to(array, positions.shape)
        except ValueError:
            raise DiagramError(
                f"has shape {positions.shape}, which a value of shape {array.shape} does not fit"
            ) from None
    lanes.write_whole(state, whole[None])
