"""An echo canceller that trains on one WAV file, saves its weights, and cleans another call with them.

Each recording has two channels: what the loudspeaker played, and what the microphone heard. In training
the room is quiet, so the microphone hears only echo. In the call someone hums as well. A filter that kept
learning would try to cancel that too, so the second diagram only applies the saved weights.

Usage: python examples/echo_canceller.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from scipy.io import wavfile
from scipy.signal import lfilter

import blockwire as bw
from blockwire.blocks import Filter, LMSLayer, Sum, TappedDelayLine, TimeSeries

RATE, SAMPLES, TAPS = 8000, 16000, 128
TIMES = np.arange(SAMPLES) / RATE
RUN = {"until": TIMES[-1], "dt": 1 / RATE}

ROOM = 0.2 * np.random.default_rng(0).normal(size=TAPS) * np.exp(-np.arange(TAPS) / 25)
HUM = 0.1 * np.sin(2 * np.pi * 220 * TIMES) * np.exp(-(((TIMES - 1) / 0.25) ** 2))


def synthesise(path: Path, nearby: np.ndarray | float, seed: int) -> None:
    """Record a loudspeaker that plays syllables of coloured noise, with its echo and a little hiss."""
    rng = np.random.default_rng(seed)
    played = lfilter([0.1], [1, -0.6], rng.normal(size=SAMPLES)) * (0.6 + 0.4 * np.sin(25 * TIMES))
    heard = lfilter(ROOM, 1, played) + nearby + 3e-4 * rng.normal(size=SAMPLES)
    wavfile.write(path, RATE, np.rint(2**15 * np.column_stack([played, heard])).astype(np.int16))


def train(recording: Path, weights: Path) -> None:
    d = bw.Diagram("Learning the echo", run=RUN)
    sound = d.add("sound", TimeSeries(recording))
    line = d.add("line", TappedDelayLine(TAPS), x=sound[0])
    d.add("lms", LMSLayer(rate=0.5, normalised=True), x=line, target=sound[1])
    simulation = bw.Simulation(d, record=["lms.error"])
    simulation.run()
    np.save(weights, simulation.get("lms.weights"))


def cancel(recording: Path, weights: Path) -> bw.Result:
    d = bw.Diagram("Cancelling the echo", run=RUN)
    sound = d.add("sound", TimeSeries(recording))
    echo = d.add("echo", Filter(b={"file": weights}), x=sound[0])
    d.add("clean", Sum("+-"), x1=sound[1], x2=echo)
    return bw.simulate(d, record=["sound.y", "clean.y"])


def main(folder: Path) -> bw.Result:
    synthesise(folder / "training.wav", nearby=0, seed=1)
    synthesise(folder / "call.wav", nearby=HUM, seed=2)
    train(folder / "training.wav", folder / "echo.npy")
    result = cancel(folder / "call.wav", folder / "echo.npy")
    wavfile.write(folder / "clean.wav", RATE, result["clean.y"].astype(np.float32))

    result.save_plot(
        folder / "echo.png",
        {"signals": ["sound.y[1]"], "label": "microphone"},
        {"signals": ["clean.y"], "label": "echo removed"},
        range=(-0.4, 0.4),
        time_label="t (s)",
    )
    before, after = np.std(result["sound.y[1]"] - HUM), np.std(result["clean.y"] - HUM)
    print(f"The echo is {20 * np.log10(before / after):.0f} dB weaker. See {folder / 'echo.png'}")
    return result


if __name__ == "__main__":
    result = main(Path(*sys.argv[1:]))
