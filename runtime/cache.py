"""The latest blueprints, so that a diagram whose structure has been seen is not compiled again."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Collection, Hashable

from ..collector import collector_paused
from ..compiler.executable import OPTIONAL_PASSES
from ..compiler.native.jit import vector_width
from ..graph.netlist import Netlist
from ..solvers.identity import identity_of
from . import tiling
from .blueprint import OPTIONAL_LOWERINGS, Blueprint
from .settings import Settings

# Past the most, the cache is cut back to the fewest.
MOST_CACHED, FEWEST_CACHED = 40, 24

_cache: OrderedDict[Hashable, Blueprint] = OrderedDict()
_lock = threading.Lock()


def blueprint_for(
    netlist: Netlist,
    settings: Settings,
    swept: Collection[str] = (),
    most_rows: int = 16384,
    fewest_split: float | None = None,
) -> Blueprint:
    recording = settings.record, settings.records_on_grid, settings.records_each_tick, settings.is_unscheduled
    tuning = vector_width(), *OPTIONAL_PASSES, *OPTIONAL_LOWERINGS, *tiling.FEWEST_SPLIT.values()
    stepping = (
        identity_of(settings.solver),
        settings.engine,
        settings.dt is None,
        settings.stop,
        settings.atol is None,
    )
    key = netlist.structure, recording, stepping, tuning, tuple(swept), most_rows, fewest_split
    with _lock:
        blueprint = _cache.pop(key, None)
    if blueprint is None or not blueprint.is_current(netlist):
        with collector_paused():
            blueprint = Blueprint(netlist, settings, swept, most_rows, fewest_split)
    with _lock:
        _cache[key] = blueprint
        is_full = len(_cache) > MOST_CACHED
        while is_full and len(_cache) > FEWEST_CACHED:
            _cache.popitem(last=False)
    if is_full:
        # A blueprint holds cycles, and the collector cannot see how much machine code hangs on them.
        gc.collect()
    return blueprint
