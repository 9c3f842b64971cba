"""Rate-coded neurons."""

import numpy as np

from ..graph.block import Rules, SampledBlock, Signal
from ..graph.declarations import Input, Output, Parameter, State

__all__ = ["PointNeuron"]

EXCITATORY, LEAK, INHIBITORY = 1.0, 0.3, 0.25  # Reversal potentials.


def _xx1(u: Signal) -> Signal:
    gain = 100 * (1 - 0.1 * np.maximum(0, 1 - u * 20))
    return gain * u / (gain * u + 1)


def noisy_xx1(u: Signal) -> Signal:
    """Leabra's activation function: x / (x + 1), with its corner rounded as if by noise."""
    top = 0.33 * 0.5**0.8
    below = top / (1 + np.exp(np.minimum(-600 * u, 700)))
    between = top / 2 + u * (100 * (_xx1(np.array(0.01)) - top / 2))
    return np.where(u < 0, below, np.where(u < 0.01, between, _xx1(u)))


class PointNeuron(SampledBlock):
    """Leabra's rate-coded point neuron. y and vm are from before this tick, and ge includes it.

    ge += (x - ge) / g_tau;  gs = max(0, gs + (synaptic_inhibition - gs) / g_tau)
    gi = gbar_i (inhibition + gs)
    vm = clip(vm + (ge (1 - vm) + gl (0.3 - vm) + gi (0.25 - vm)) / vm_tau, 0, 2)
    u = vm - threshold while y < 0.01 and vm <= threshold, else ge less the ge that holds vm at threshold
    y += (noisy_xx1(u) - y) / vm_tau
    """

    x = Input("Excitation.")
    inhibition = Input("Inhibition that acts at once, as from FFFB.", 0)
    synaptic_inhibition = Input("Inhibition that builds up as excitation does, as from interneurons.", None)
    gl = Parameter("The leak's conductance.", 0.1, at_least=0)
    gbar_i = Parameter("The strength of all inhibition.", 1, at_least=0)
    threshold = Parameter("The potential at which it starts to fire.", 0.5, below=1)
    g_tau = Parameter("The conductances' time constant, in ticks.", 1.4, at_least=1)
    vm_tau = Parameter("The time constant of the potential and the activity, in ticks.", 3.3, at_least=1)
    y = State("The activity, from 0 to 1.")
    vm = State("The membrane potential.", 0.4)
    ge = Output("The excitatory conductance.")
    _ge = State()
    _gs = State()

    def equations(self) -> Rules:
        g_rate, vm_rate, threshold = 1 / self.g_tau, 1 / self.vm_tau, self.threshold
        ge = self._ge + (self.x - self._ge) * g_rate
        rules, inhibition = {"ge": ge, "next _ge": ge}, self.inhibition
        if self.synaptic_inhibition is not None:
            rules["next _gs"] = np.maximum(self._gs + (self.synaptic_inhibition - self._gs) * g_rate, 0)
            inhibition = inhibition + rules["next _gs"]
        gi = self.gbar_i * inhibition
        current = ge * (EXCITATORY - self.vm) + self.gl * (LEAK - self.vm) + gi * (INHIBITORY - self.vm)
        vm = np.clip(self.vm + current * vm_rate, 0, 2)
        ge_at_threshold = (gi * (INHIBITORY - threshold) + self.gl * (LEAK - threshold)) * (
            1 / (threshold - EXCITATORY)
        )
        u = np.where((self.y < 0.01) & (vm <= threshold), vm - threshold, ge - ge_at_threshold)
        return rules | {"next vm": vm, "next y": self.y + (noisy_xx1(u) - self.y) * vm_rate}
