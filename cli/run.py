"""`blockwire run`."""

from typing import Any

import click

from .options import diagram_argument, loaded, run_options


@click.command()
@diagram_argument
@run_options
@click.option("--out", metavar="FILE", help="Save the recording, as .npz or .csv.")
@click.option("--plot", metavar="FILE", help="Save a plot, as .png, .svg or .pdf.")
@click.option("--report", metavar="FILE", help="Save a self-contained .html page.")
def run(
    source: str,
    assignments: list[tuple[str, Any]],
    settings: dict[str, Any],
    out: str | None,
    plot: str | None,
    report: str | None,
) -> None:
    """Simulate a diagram.

    DIAGRAM is a JSON file, or the name of a diagram that ships. Options override its "run".
    """
    from .. import simulate

    result = simulate(loaded(source, assignments), **settings)
    for path, write in ((out, "save"), (plot, "save_plot"), (report, "report")):
        if path:
            getattr(result, write)(path)
    if not (out or plot or report):
        click.echo(result.summary())
