"""The files that a run or a sweep leaves: --out, --plot and --report."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import DiagramError
from .options import Command

if TYPE_CHECKING:
    from ..scope.result import Result

_HELP = {
    "out": "Save the recording as .npz or .csv, or its only signal as .npy or .wav. "
    "For a run, a name with no suffix makes a folder of .npy files.",
    "plot": "Save a plot as .png, .svg or .pdf.",
    "report": "Save one .html page with the drawing, plots that zoom, and statistics.",
}


@dataclass(frozen=True)
class Outputs:
    out: str | None
    plot: str | None
    report: str | None

    def check(self) -> None:
        """Raise now what writing would raise after the run."""
        from ..writing import check_writable

        if self.out is not None and Path(self.out).suffix:
            from ..scope import export

            export.check_format(self.out)
            check_writable(self.out)
        if self.plot is not None:
            from ..scope import plots

            plots.check_format(self.plot)
            check_writable(self.plot)
        if self.report is not None:
            if Path(self.report).suffix.lower() not in (".html", ".htm"):
                raise DiagramError(f"a report is a web page. End the name {self.report} with .html")
            check_writable(self.report)

    def deliver(self, result: Result, others: Sequence[str] = ()) -> None:
        """Plot and report, once `out` and any `others` are written. If nothing is, print a summary."""
        from ..runtime.interrupts import orderly_termination

        with orderly_termination():
            if self.plot is not None:
                result.save_plot(self.plot)
            if self.report is not None:
                result.report(self.report)
        written = [path for path in (self.out, *others, self.plot, self.report) if path is not None]
        click.echo(f"Wrote {', '.join(written)}" if written else result.summary())


def output_options(command: Command) -> Command:
    """Adds the three options. The command gets them as `outputs`, already checked."""

    @functools.wraps(command)
    def gathered(**options: Any) -> Any:
        outputs = Outputs(*(options.pop(name) for name in _HELP))
        outputs.check()
        return command(outputs=outputs, **options)

    decorated: Command = gathered
    for name, text in reversed(_HELP.items()):
        decorated = click.option(f"--{name}", metavar="FILE", type=click.Path(), help=text)(decorated)
    return decorated
