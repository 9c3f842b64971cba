"""`blockwire blocks`, `diagrams` and `schema`: what ships."""

import json

import click

from .options import loaded
from .tables import aligned


@click.command()
@click.argument("name", metavar="[TYPE]", required=False)
def blocks(name: str | None) -> None:
    """List the block types, or describe one.

    A description has the type's equations, ports and parameters.
    """
    from ..graph.reference import describe, summary
    from ..graph.registry import block_type, block_types

    types = block_types()
    if name is None:
        click.echo(aligned([(name, summary(types[name])) for name in sorted(types, key=str.casefold)]))
    else:
        spelling = {known.casefold(): known for known in types}
        click.echo(describe(block_type(name if name in types else spelling.get(name.casefold(), name))))


@click.command()
@click.argument("name", required=False)
def diagrams(name: str | None) -> None:
    """List the diagrams that ship, or print one's file.

    To start from one: blockwire diagrams pulsed-neuron > mine.json
    """
    from ..errors import DiagramError, suggest
    from ..graph.files import shipped

    paths = shipped()
    if name is None:
        click.echo(aligned([(name, loaded(str(path)).name) for name, path in paths.items()]))
    elif name in paths:
        click.echo(paths[name].read_bytes(), nl=False)
    else:
        raise DiagramError(f"no diagram named '{name}' ships. {suggest(name, paths)}")


@click.command()
def schema() -> None:
    """Print the JSON Schema of diagram files.

    An editor that is given it completes types and parameters as you type.
    """
    from ..graph.schema import schema

    click.echo(json.dumps(schema(), indent=2))
