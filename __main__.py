"""`python -m blockwire` is the `blockwire` command."""

from .cli import main

# Spawned workers import the main module, and must not run the command again.
if __name__ == "__main__":
    main(prog_name="blockwire")
