import asyncio
from pathlib import Path
from typing import get_args

import click
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from turnfold.cli import project, savings, terminal
from turnfold.replay.batch import Batch
from turnfold.replay.entries import files_in
from turnfold_core.protocol import Strategy, UserError
from turnfold_core.runtime.masking import printable
from turnfold_core.settings.schema import BUILTIN, CompressSettings

_STRATEGIES = get_args(Strategy)


@click.command("replay")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--show", is_flag=True, help="Print the forms too.")
@click.option(
    "--model",
    default=BUILTIN,
    metavar="PROVIDER/MODEL",
    help="Have a real model write the forms. It is sent the conversation, and may charge for it.",
)
@click.option("--strategy", type=click.Choice(_STRATEGIES), help="What to fold. Default: turns.")
@click.option("--compare", is_flag=True, help="Price the strategies side by side.")
@terminal.json_option
def command(
    paths: tuple[Path, ...],
    show: bool,
    model: str,
    strategy: Strategy | None,
    compare: bool,
    as_json: bool,
) -> None:
    """Show what folding would have saved on recorded conversations.

    Each path is a log of pi, Claude Code or Codex, a saved request body, or a folder of them.
    Nothing is stored, and without --model nothing leaves this machine.

    \b
    Examples:
      turnfold replay examples/session.jsonl --show
      turnfold replay ~/.claude/projects --compare
    """
    if compare and strategy:
        raise click.UsageError("--compare runs every strategy, so it takes no --strategy")
    if model == "off":
        raise click.UsageError("--model takes builtin or provider/model-id")
    if not (files := list(dict.fromkeys(files_in(paths)))):
        raise UserError(f"there is no .json or .jsonl file in {paths[0]}")
    strategies = _STRATEGIES if compare else [strategy or CompressSettings().strategy]
    providers = {} if model == BUILTIN else project.settings_of(Path()).current.providers
    with _progress() as progress:
        task = progress.add_task(printable(files[0].name), total=len(files))

        def advance(file: Path, share: float) -> None:
            progress.update(task, advance=share, description=printable(file.name))

        batch = Batch(model, strategies, providers, show, advance)
        report = asyncio.run(batch.replay(files))
    if as_json:
        terminal.show_json(report)
    elif len(files) > 1 or report.conversations:
        terminal.show(*savings.rendered(report))
    # A folder may hold other files too, but one that was named must replay.
    if named := [one for one in report.skipped if Path(one.path) in paths or len(files) == 1]:
        raise UserError(f"{named[0].path}: {named[0].reason}")
    if not report.conversations:
        raise UserError(f"none of the {len(files)} files could be replayed")


def _progress() -> Progress:
    screen = terminal.console(stderr=True)
    return Progress(
        BarColumn(30),
        TaskProgressColumn(),
        TextColumn("{task.description:.40}", markup=False),
        console=screen,
        transient=True,
        disable=not screen.is_terminal,
    )
