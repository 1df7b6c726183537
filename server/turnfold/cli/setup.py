from typing import get_args

import click

from turnfold.agents import CONFIGURABLE
from turnfold.agents.base import Wishes
from turnfold.cli import terminal
from turnfold.setup.change import Work
from turnfold.setup.connection import Connecting, Disconnecting
from turnfold.setup.plugins import Plugin, pi_folder
from turnfold_core import protocol
from turnfold_core.protocol import InitializationOptions, SettingsFiles, UserError
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.schema import BUILTIN

_STRATEGIES = click.Choice(get_args(protocol.Strategy))


@click.command("setup")
@click.argument("host", type=click.Choice([*CONFIGURABLE, "pi", "opencode"]))
@click.option("--model", help="Who writes forms: builtin, provider/model-id or off.")
@click.option("--strategy", type=_STRATEGIES, help="What is folded.")
@click.option(
    "--port", type=click.IntRange(1, 65535), help="The proxy's, if not a free one of its choosing."
)
@click.option(
    "--status-line/--no-status-line",
    default=None,
    help="Show the savings in Claude Code, unless it has a status line already.",
)
@click.option("--remove", is_flag=True, help="Undo the setup. turnfold's own settings stay.")
@click.option("--yes", "-y", is_flag=True, help="Ask nothing, and take the defaults.")
def command(
    host: str,
    model: str | None,
    strategy: str | None,
    port: int | None,
    status_line: bool | None,
    remove: bool,
    yes: bool,
) -> None:
    """Connect a coding agent to turnfold. Shows what will change, and asks first.

    \b
    Examples:
      turnfold setup claude
      turnfold setup codex --model builtin --strategy adaptive --yes
      turnfold setup opencode --remove
    """
    settings = _settings_under(host)
    chosen = {} if remove else _choices(host, settings, model, strategy, asks=not yes)
    if not (agent := CONFIGURABLE.get(host)):
        work = Work(Plugin(host).remove() if remove else Plugin(host).install())
    elif remove:
        work = Disconnecting(agent)
    else:
        if status_line is None and agent.lacks_status_line():
            status_line = yes or click.confirm("Show the savings in a status line?", default=True)
        keys = [one.api_key_env for one in settings.current.providers.values() if one.api_key_env]
        work = Connecting(agent, port, Wishes(bool(status_line), keys))
    plan = [f"{change.path}: {change.summary}" for change in work.changes if change.summary] + [
        f"{settings.paths['global']}: set compress.{key} to {value or 'null'}"
        for key, value in chosen.items()
    ]
    terminal.say("\n  ".join(["This will change:", *plan]) if plan else "Nothing to change.")
    if work.remark:
        terminal.say(work.remark)
    if plan and not yes:
        click.confirm("Go ahead?", default=True, abort=True)
    for key, value in chosen.items():
        settings.set(("compress", key), value, "global")
    work.apply()
    if work.changes:
        terminal.say(f"Done. Restart {host} if it is running.")


def _settings_under(host: str) -> LayeredSettings:
    """The global settings as that host's sidecar will see them."""
    theirs = SettingsFiles.model_validate({"global": str(pi_folder() / "settings.json")})
    options = InitializationOptions(settings_files=theirs if host == "pi" else None)
    return LayeredSettings(None, options, terminal.warn)


def _choices(
    host: str, settings: LayeredSettings, model: str | None, strategy: str | None, *, asks: bool
) -> dict[str, str | None]:
    """The keys of `compress` that are to change."""
    current = settings.current.compress
    if not model:
        model = current.model or BUILTIN
        if asks:
            question = "Who writes forms (builtin is free and offline; provider/model-id; off)"
            model = str(click.prompt(question, model)).strip()
    _check_model(host, settings, model)
    if not strategy:
        strategy = current.strategy
        if asks:
            question = "Fold old turns, or adaptively whatever pays"
            strategy = click.prompt(question, strategy, type=_STRATEGIES)
    wanted = {"model": None if model == "off" else model, "strategy": strategy}
    return {key: value for key, value in wanted.items() if value != getattr(current, key)}


def _check_model(host: str, settings: LayeredSettings, model: str) -> None:
    if model in (BUILTIN, "off"):
        return
    provider, _, name = model.partition("/")
    if not provider or not name:
        raise UserError(f"{model!r} is not a model: give builtin, provider/model-id or off")
    known = settings.current.providers
    # pi lends its own providers, which are known only once it runs.
    if host != "pi" and provider not in known:
        raise UserError(f"no provider is named {provider!r}; there are {', '.join(known)}")
