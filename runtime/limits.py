"""Refuses, before it is tried, what cannot fit in memory."""

import math
import os
from collections.abc import Mapping

from ..errors import DiagramError
from ..graph.netlist import Netlist
from ..graph.shapes import Shaped


def memory_limit() -> float:
    """This machine's memory in bytes, where the system tells."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf


def too_large(what: str, size: float, advice: str) -> DiagramError:
    return DiagramError(f"{what} needs {size / 1e9:,.1f} GB, which is more memory than there is. {advice}")


def check_fits(what: str, size: float, advice: str) -> None:
    if size > 0.8 * memory_limit():
        raise too_large(what, size, advice)


def check_model_fits(netlist: Netlist, shaped: Mapping[str, Shaped]) -> None:
    sizes = {}
    for path, part in netlist.parts.items():
        trace, copies = shaped[path].trace, math.prod(part.copies + shaped[path].copies)
        sizes[path] = 8 * copies * sum(value.size for value in (*trace.own, *trace.outputs.values()))
    if sizes:
        largest = max(sizes, key=sizes.__getitem__)
        check_fits(
            f"this diagram, of which block '{largest}' is the largest part,",
            sum(sizes.values()),
            "Make it smaller",
        )
