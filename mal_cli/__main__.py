"""The entry point of `python -m mal_cli`."""

from .commands.main import run

run()
