from contextlib import suppress
from typing import get_args

import click

from turnfold_core.protocol import Strategy


@click.command("proxy")
@click.option("--upstream", required=True, metavar="URL", help="The provider's base URL.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8787,
    show_default=True,
    help="On 127.0.0.1. With 0, any free one.",
)
@click.option(
    "--strategy",
    type=click.Choice(get_args(Strategy)),
    help="What is folded. Defaults to the settings.",
)
def command(upstream: str, port: int, strategy: str | None) -> None:
    """Fold the requests of any agent, as a local HTTP proxy.

    Give the agent the printed address as its base URL. Forms are written by `builtin` unless a
    model is configured. A request belongs to the project that it names, or else to the one here.
    For Claude Code, Codex and Gemini CLI, `turnfold run` is simpler.

    \b
    Example:
      turnfold proxy --upstream https://api.openai.com/v1
    """
    from turnfold.proxy.server import serve

    with suppress(KeyboardInterrupt):
        serve(upstream, port, strategy)
