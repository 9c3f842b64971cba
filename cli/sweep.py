"""`blockwire sweep`: many runs of one diagram."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from ..errors import DiagramError, within
from .options import diagram_argument, loaded, parsed, run_options, split_assignments
from .outputs import Outputs, output_options

CONNECT_SECONDS = 10


@click.command()
@diagram_argument
@click.option(
    "--vary",
    "varied",
    metavar="NAME=VALUES",
    multiple=True,
    callback=split_assignments,
    help="A list (1,2,5), an expression ('logspace(2, 4, 9)'), a file of numbers, "
    "or a scipy.stats distribution ('norm(1, 0.1)'). May be repeated.",
)
@click.option("--grid", is_flag=True, help="Run every combination of the lists, not each position.")
@click.option(
    "--repeats", type=int, metavar="N", help="Run N members of each, with their own noise and draws."
)
@click.option(
    "--keep",
    type=click.Choice(["all", "final", "summary"]),
    default="all",
    help="Keep everything, final values only, or means, spreads and quantiles over the members.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
@click.option("--batch", type=int, metavar="N", help="The members in each task or saved part.")
@run_options
@output_options
def sweep(
    source: str,
    varied: list[tuple[str, Any]],
    assignments: list[tuple[str, Any]],
    settings: dict[str, Any],
    outputs: Outputs,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Run a diagram for many values of its parameters.

    With --out, the same command resumes a sweep that was interrupted.
    """
    from .. import studies
    from ..runtime.simulation import Simulation

    diagram, values = loaded(source, assignments), {}
    if not varied and options["repeats"] is None:
        raise click.UsageError("say what to sweep, as in --vary gain.k=1,2,5 or --repeats 100")
    for name, given in varied:
        with within(f"--vary {name}"):
            if name in values:
                raise DiagramError("is given twice")
            values[name] = _values(given)
    if outputs.plot or outputs.report:
        # The interpreter finds the same mistakes, and compiles nothing.
        Simulation(diagram, **settings | {"engine": "numpy"}).check_plot()
    failure = None
    try:
        with _cluster(scheduler) as executor:
            result = studies.sweep(diagram, values, executor, out=outputs.out, **options, **settings)
    except studies.SweepError as error:
        result, failure = error.result, error
    if isinstance(result, studies.Summary):
        click.echo(result.summary())
        if any(vars(outputs).values()):
            outputs.deliver(result.mean)
    else:
        outputs.deliver(result)
    if failure:
        raise failure


def _values(given: Any) -> Any:
    from ..graph.language.expressions import parse
    from ..graph.values import frozen_value, numbers_of

    if isinstance(given, str) and (os.path.isfile(given) or given.lower().endswith((".npy", ".csv"))):
        given = {"file": given}
    if isinstance(given, dict):
        return numbers_of(frozen_value(given))
    if not isinstance(given, str):
        return given if isinstance(given, list) else [given]
    if (distribution := _distribution(given)) is not None:
        return distribution
    if "(" in given or "[" in given:
        return parse(given).number({})
    return [parsed(item.strip()) for item in given.split(",")]


def _distribution(text: str) -> Any:
    """A call of one of SciPy's distributions on plain numbers. Nothing in the text is run."""
    called = re.fullmatch(r"(\w+)\(.*\)", text)
    if called is None or called[1] in ("linspace", "logspace", "arange"):
        return None
    # It takes half a second to import, which the usual lists are spared.
    from scipy import stats

    family = getattr(stats, called[1], None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        return None
    try:
        call: Any = ast.parse(text, mode="eval").body
        named = {keyword.arg: float(ast.literal_eval(keyword.value)) for keyword in call.keywords}
        return family(*(float(ast.literal_eval(argument)) for argument in call.args), **named)
    except (AttributeError, RecursionError, SyntaxError, TypeError, ValueError, OverflowError):
        scale = ["scale"] if isinstance(family, stats.rv_continuous) else []
        takes = ", ".join(filter(None, [family.shapes, "loc", *scale]))
        raise DiagramError(f"write {family.name}({takes}), with plain numbers") from None


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise DiagramError("--scheduler needs Dask. Install it with: pip install 'blockwire[dask]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise DiagramError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():  # type: ignore[no-untyped-call]
            click.echo(f"Waiting for workers to join {address}", err=True)
        yield client
