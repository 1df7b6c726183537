"""The `turnfold` command. A subcommand's module is imported only when it is used."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from turnfold import VERSION
from turnfold.loading import loading_for_good

# Each has a module of the same name here, which defines `command`.
COMMANDS = {
    "replay": "Show what folding would have saved on recorded conversations.",
    "run": "Run an agent with its requests folded, and change none of its files.",
    "setup": "Connect a coding agent to turnfold.",
    "uninstall": "Take back every setup, stop the proxy, and offer to delete the store.",
    "model": "Show or choose the compression model.",
    "status": "Show the project's sessions, savings and usage.",
    "savings": "Show what turnfold has saved in every project.",
    "explain": "Show what the last request folded and kept, and why.",
    "recall": "Print or search the originals of what was folded.",
    "pause": "Stop folding, in a session or in the project.",
    "resume": "Fold again after a pause.",
    "forget": "Delete what is stored about a session, or about all.",
    "zip": "Show or switch reasoning zip.",
    "config": "Show or change settings.",
    "doctor": "Check the setup, and say how to fix each problem.",
    "serve": "Speak JSON-RPC on stdio, for an agent that spawns turnfold.",
    "proxy": "Fold the requests of any agent, as a local HTTP proxy.",
    "mcp": "Serve recall to an agent, over MCP on stdio.",
    "statusline": "Print one session's savings, for Claude Code's status line.",
    "conformance": "Test a server against turnfold's protocol.",
}


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (click.exceptions.NoArgsIsHelpError, click.exceptions.Exit, BrokenPipeError):
        raise
    except click.UsageError as error:
        raise click.UsageError(_one_line(error.format_message())) from None
    except Exception as error:
        from turnfold_core.protocol import UserError  # too slow to import for `--help`

        if not isinstance(error, UserError | OSError):
            raise
        raise click.ClickException(_one_line(str(error))) from None


def _one_line(message: str) -> str:
    from turnfold_core.runtime.masking import mask, printable

    return printable(mask(" ".join(message.split())))


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        with loading_for_good():
            command: click.Command = import_module(f"turnfold.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors():
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="turnfold")
def main() -> None:
    """Makes a coding agent's model requests smaller.

    \b
    Example, to see what it would save you:
      turnfold replay
    """
