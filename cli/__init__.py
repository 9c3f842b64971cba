"""The `blockwire` command. Each subcommand imports what it needs as it runs, so that help is instant."""

from typing import Any

import click

from ..errors import BlockwireError
from . import run

# What a shell reports for a command that Ctrl-C ended.
INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BlockwireError as error:
            raise click.ClickException(str(error)) from None
        except MemoryError:
            raise click.ClickException("out of memory. Record less, or make the diagram smaller") from None
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group("blockwire", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="blockwire", message="blockwire %(version)s")
def main() -> None:
    """Simulate, check and draw block diagrams.

    To begin, try: blockwire run pulsed-neuron --plot neuron.png
    """


main.add_command(run.run)
