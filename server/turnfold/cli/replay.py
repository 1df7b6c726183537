import asyncio
import time
from pathlib import Path
from typing import get_args

import click
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from turnfold.cli import project, replay_report, terminal
from turnfold.replay import sources
from turnfold.replay.batch import Batch
from turnfold.replay.claude_terms import ClaudePlan, ClaudeTerms
from turnfold.replay.sources import Source
from turnfold_core.models import catalog
from turnfold_core.protocol import Strategy, UserError
from turnfold_core.runtime.masking import printable
from turnfold_core.settings.schema import BUILTIN, CompressSettings

_STRATEGIES = get_args(Strategy)
_DEFAULT_STRATEGY = CompressSettings().strategy
_DAY_SECONDS = 86400


@click.command("replay")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--days",
    type=click.IntRange(min=1, max=100_000),
    metavar="N",
    help="Read only the logs that were written to in the last N days.",
)
@click.option("--show", is_flag=True, help="Print the forms too.")
@click.option(
    "--model",
    default=BUILTIN,
    metavar="PROVIDER/MODEL",
    help="Have a real model write the forms. It is sent the conversation, and may charge for it.",
)
@click.option(
    "--strategy",
    type=click.Choice(_STRATEGIES),
    help=f"What to fold. Default: {_DEFAULT_STRATEGY}.",
)
@click.option("--compare", is_flag=True, help="Price the strategies side by side.")
@click.option(
    "--claude-model", metavar="MODEL", help="Price every call to Claude as one to this model."
)
@click.option(
    "--claude-plan",
    type=click.Choice(get_args(ClaudePlan)),
    help="Price Claude Code's logs with an API key's five-minute cache, or on a subscription.",
)
@terminal.json_option
def command(
    paths: tuple[Path, ...],
    days: int | None,
    show: bool,
    model: str,
    strategy: Strategy | None,
    compare: bool,
    claude_model: str | None,
    claude_plan: ClaudePlan | None,
    as_json: bool,
) -> None:
    """Show what turnfold would have saved on recorded conversations, net of re-reads.

    With no path, it reads the logs that Claude Code, Codex, Gemini CLI, OpenCode and pi have left
    on this machine. A path is such a log, a saved request body, or a folder of them. Nothing is
    stored, and without --model nothing leaves this machine.

    \b
    Examples:
      turnfold replay --days 30
      turnfold replay examples/session.jsonl --show
    """
    if compare and strategy:
        raise click.UsageError("--compare runs every strategy, so it takes no --strategy")
    if model == "off":
        raise click.UsageError("--model takes builtin or provider/model-id")
    if model != BUILTIN and not paths:
        raise click.UsageError(
            "--model sends conversations to that model, so name the logs to send"
        )
    if claude_model and not catalog.look_up(claude_model, "anthropic"):
        raise click.UsageError(f"--claude-model: no prices are known for {claude_model!r}")
    found = _find(paths, days)
    strategies = _STRATEGIES if compare else [strategy or _DEFAULT_STRATEGY]
    providers = {} if model == BUILTIN else project.settings_of(Path()).current.providers
    with _progress() as progress:
        task = progress.add_task("", total=len(found))

        def advance(source: Source, share: float) -> None:
            progress.update(task, advance=share, description=printable(source.path.name))

        terms = ClaudeTerms(claude_model, claude_plan)
        batch = Batch(model, strategies, providers, show, terms, advance)
        report = asyncio.run(batch.replay(found))
    if as_json:
        terminal.show_json(report)
    elif len(found) > 1 or report.conversations:
        terminal.show(*replay_report.rendered(report))
    # A folder may hold other files too, but one that was named must replay.
    if named := [one for one in report.skipped if Path(one.path) in paths or len(found) == 1]:
        raise UserError(f"{named[0].path}: {named[0].reason}")
    if not report.conversations:
        raise UserError(f"none of the {len(found)} logs could be replayed")


def _find(paths: tuple[Path, ...], days: int | None) -> list[Source]:
    since = time.time() - days * _DAY_SECONDS if days else 0
    if found := sources.under(paths, since) if paths else sources.installed(since):
        return found
    recent = f" from the last {terminal.counted(days, 'day')}" if days else ""
    if paths:
        raise UserError(f"there is no .json or .jsonl file{recent} in {paths[0]}")
    folders = ", ".join(str(place.folder) for place in sources.usual_places())
    raise UserError(f"found no agent's logs{recent}, so give a path. Looked in {folders}")


def _progress() -> Progress:
    screen = terminal.console(stderr=True)
    return Progress(
        BarColumn(24),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description:.40}", markup=False),
        console=screen,
        transient=True,
        disable=not screen.is_terminal,
    )
