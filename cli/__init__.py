"""The `blockwire` command. Each subcommand imports what it needs as it runs, so that help is instant."""

import io
import sys
from typing import Any

import click

from ..errors import BlockwireError
from . import catalogue, check, draw, explain, run, sweep

# What a shell reports for a command that Ctrl-C ended.
INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Names may be in any script, and a pipe on Windows is not.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this.
        except (BlockwireError, OSError) as error:
            raise click.ClickException(str(error)) from None
        except MemoryError:
            raise click.ClickException("out of memory. Record less, or make the diagram smaller") from None
        except KeyboardInterrupt as interrupt:
            # A run with --out notes where it left what it had recorded.
            for note in getattr(interrupt, "__notes__", ()):
                click.echo(note, err=True)
            ctx.exit(INTERRUPTED)


@click.group("blockwire", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="blockwire", message="blockwire %(version)s")
def main() -> None:
    """Simulate, check and draw block diagrams.

    To begin, try: blockwire run pulsed-neuron --plot neuron.png
    """


for command in (run.run, sweep.sweep, check.check, draw.draw, explain.explain):
    main.add_command(command)
for command in (catalogue.blocks, catalogue.diagrams, catalogue.schema):
    main.add_command(command)
