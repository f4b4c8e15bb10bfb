"""The default `mal DOMAIN` command, for a domain that does not define one."""

from typing import Any

import click

from ..domain import Domain
from .options import SectionedCommand, add_settings_options, run_options, select_specified_options


def make_experiment_command(domain: Domain) -> click.Command:
    """Return a command that runs one experiment of `domain` and prints its summary."""

    @click.command(domain.name, cls=SectionedCommand, help=domain.__doc__)
    @run_options
    @add_settings_options(domain.schema)
    def run_domain_command(out: str, **options: Any) -> None:
        from .session import Session

        session = Session(options)
        session.run_and_summarise(
            domain.schema.from_options(**select_specified_options(options)), out
        )

    return run_domain_command
