"""The library of blocks, a file for each family."""

from ..graph.subsystem import Subsystem
from .continuous import *
from .control import *
from .function import *
from .inhibition import *
from .learning import *
from .linear import *
from .lookup import *
from .maths import *
from .nonlinear import *
from .pulsed import *
from .rate_coded import *
from .routing import *
from .sampled import *
from .sources import *
from .spiking import *
from .tables import *
from .text import Equations
from .waveforms import *
