"""`blockwire run`."""

from typing import Any

import click

from .options import diagram_argument, loaded, run_options
from .outputs import Outputs, output_options


@click.command()
@diagram_argument
@run_options
@output_options
def run(source: str, assignments: list[tuple[str, Any]], settings: dict[str, Any], outputs: Outputs) -> None:
    """Simulate a diagram.

    DIAGRAM is a JSON file, or the name of a diagram that ships. Options override its "run".
    With no file to write, it prints a summary. With --out, the recording may be larger than memory.
    """
    from ..runtime.simulation import Simulation

    simulation = Simulation(loaded(source, assignments), **settings)
    if outputs.plot or outputs.report:
        simulation.check_plot()
    outputs.deliver(simulation.run(out=outputs.out))
