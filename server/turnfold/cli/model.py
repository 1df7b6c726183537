import sys
from pathlib import Path

import click
from rich.columns import Columns

from turnfold.cli import figures, project, session_rows, terminal
from turnfold_core.engine import Engine
from turnfold_core.protocol import Empty, Models, SetCompressionModelParams, Status, StatusParams
from turnfold_core.settings.schema import BUILTIN

_MOST_LISTED = 20


@click.command("model")
@click.argument("name", required=False, metavar="[off | builtin | PROVIDER/MODEL]")
@terminal.project_option
@terminal.json_option
def command(name: str | None, folder: Path, as_json: bool) -> None:
    """Choose the model that writes forms. With no argument, show the figures and a picker.

    `builtin` needs no key or network. Running sidecars use the choice on their next request.

    \b
    Examples:
      turnfold model builtin
      turnfold model anthropic/claude-haiku-4-5
    """
    if name is None:
        name = _survey(folder, as_json)
    if name is not None:
        _choose(SetCompressionModelParams(model=name), folder, as_json)


def _survey(folder: Path, as_json: bool) -> str | None:
    """Shows the state of things, and gives what the user picks."""

    async def look(engine: Engine) -> tuple[Status, Models]:
        return await engine.status(StatusParams()), await engine.list_models(Empty())

    status, available = project.with_engine(folder, look)
    if as_json:
        usage = [one.to_json() for one in status.usage]
        terminal.show_json({**status.compress.to_json(), "usage": usage, **available.to_json()})
        return None
    terminal.show(terminal.labelled(session_rows.compression(status)), *figures.usage(status), "")
    names = ["off", *(model.id for model in available.models)]
    if sys.stdin.isatty() and sys.stdout.isatty():
        return _pick(names)
    terminal.show(terminal.text("Models", "bold"), *map(terminal.text, names))
    return None


def _pick(names: list[str]) -> str | None:
    listed = names
    while True:
        shown = {str(number): name for number, name in enumerate(listed[:_MOST_LISTED], 1)}
        choices = [terminal.text(f"{number:>2}  {name}") for number, name in shown.items()]
        terminal.show(Columns(choices, padding=(0, 3), column_first=True))
        if more := len(listed) - len(shown):
            terminal.show(terminal.text(f"and {more} more; type a part of a name", "dim"))
        answer = click.prompt("Number or name (Enter keeps it)", "", show_default=False).strip()
        if not answer or answer in shown or answer in names:
            return shown.get(answer, answer) or None
        listed = [name for name in names if answer.lower() in name.lower()]
        if not listed and "/" in answer:
            return str(answer)  # a provider may serve more than it lists
        if not listed:
            terminal.say(f"No model's name holds {answer!r}.")
            listed = names


def _choose(choice: SetCompressionModelParams, folder: Path, as_json: bool) -> None:
    async def choose(engine: Engine) -> None:
        result, settings = await engine.set_compression_model(choice), engine.settings
        if as_json:
            return terminal.show_json(result)
        terminal.say(
            f"Forms are now written by {result.model}." if result.model else "Compression is off."
        )
        if result.model not in (None, BUILTIN):
            terminal.say("It will be sent old turns, with credential-shaped strings masked.")
        terminal.say(f"Saved in {settings.paths[result.scope]}")
        if result.notice:
            terminal.warn(result.notice)
        return None

    project.with_engine(folder, choose)
