"""Tells a column of times from one that only numbers the samples."""

import re

import numpy as np

from ...compiler.expr import Array
from ...errors import DiagramError

_TIME = re.compile(
    r"t|time\w*|[fpnuµμm]?s(ecs?)?|(femto|pico|nano|micro|milli)?seconds?|min(ute)?s?|h(ou)?rs?|[hday]"
    r"|days?|weeks?|months?|y(ea)?rs?",
    re.I,
)
_COUNT = re.compile(r"#|n[or°º]|index|idx|(sample|seq|sequence|point|row|record|scan)s?(no|number)?", re.I)


def refuse_sample_numbers(times: Array, heading: str, unit: str) -> None:
    """For a first column that nobody named as the times. With no label, or a strange heading, it is time."""
    if len(times) < 2 or times[0] % 1 or (np.diff(times) != 1).any():
        return
    bracketed = re.search(r"[(\[](.+)[)\]]", unit or heading)
    unit = (bracketed[1] if bracketed else unit).strip(" -")
    if not _TIME.fullmatch(unit) if unit else _COUNT.fullmatch(re.sub(r"[\s_.]|(?<=.)#", "", heading)):
        raise DiagramError(
            f"its first column counts the rows, and '{unit or heading}' is not a unit of time. Name the "
            'column of times with "time", which is 0 for this one. For evenly spaced samples, use a Sequence'
        )
