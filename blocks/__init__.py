"""The library of blocks, a file for each family."""

from ..graph.subsystem import Subsystem
from .continuous import Crossing, Delay, Integrator
from .inhibition import *
from .learning import *
from .maths import Clip, Gain, Sum, Weights
from .pulsed import *
from .rate_coded import *
from .sampled import *
from .sources import Clock, Constant, Noise, Pulse, Sequence, Sine, Step, Time
from .spiking import LeakyIntegrateAndFire
from .tables import *
from .text import Equations
