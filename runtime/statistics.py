"""What the solver did during a stretch of a run."""

import numpy as np

from ..compiler.expr import Variable
from ..scope.result import Statistics
from ..solvers.external import External
from .lanes import Lanes
from .stepping import AdaptiveStepping


def statistics(lanes: Lanes) -> Statistics:
    """Where copies take their own steps, the counts are summed over them."""
    timeline = lanes.build.timeline

    def total(variable: Variable) -> int:
        tiled = lanes.tiled(variable)
        if lanes.count == 1 or timeline.manner.is_fixed:
            return int(tiled[0, 0]) * lanes.members
        return int(lanes.read(variable).sum())

    steps, rejections, crossings = map(total, timeline.stepping.counts.values())
    stiff_steps = total(timeline.switching.stiff_steps) if timeline.switching else 0
    return Statistics(
        timeline.manner.stepper.name, steps, rejections, crossings, stiff_steps, limiting_state(lanes)
    )


def limiting_state(lanes: Lanes) -> str | None:
    """The element of a state whose errors were the largest."""
    timeline = lanes.build.timeline
    if not isinstance(timeline.stepping, AdaptiveStepping) or isinstance(timeline.manner.stepper, External):
        return None
    pieces = [piece for piece in timeline.stepping.strain if isinstance(piece, Variable)]
    strains = [lanes.tiled(piece)[0] if lanes.count == 1 else lanes.read(piece) for piece in pieces]
    flat = np.concatenate([strain.reshape(lanes.count, -1) for strain in strains] or [[[0]]], axis=1)
    lane, position = divmod(int(flat.argmax()), flat.shape[1])
    for state in timeline.system.states if flat[lane, position] > 0 else ():
        if position < state.size:
            copy = [lane % lanes.blueprint.copies] if state in lanes.blueprint.dealing else []
            index = [*copy, *(np.unravel_index(position, state.shape) if state.shape else ())]
            return f"{state.name}[{','.join(map(str, index))}]" if index else state.name
        position -= state.size
    return None
