"""The `turnfold` command. A subcommand's module is imported only when it is used."""

from importlib import import_module

import click

from turnfold import VERSION

# Each has a module of the same name here, which defines `command`.
COMMANDS = {
    "setup": "Connect a coding agent to turnfold.",
    "serve": "Speak JSON-RPC on stdio, for an agent that spawns turnfold.",
    "proxy": "Fold the requests of any agent, as a local HTTP proxy.",
    "conformance": "Test a server against turnfold's protocol.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"turnfold.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_LazyGroup)
@click.version_option(VERSION, prog_name="turnfold")
def main() -> None:
    """Makes a coding agent's model requests smaller."""
