import json
from collections.abc import Callable
from functools import partial
from typing import get_args

import click

from turnfold.agents import CONFIGURABLE
from turnfold.agents.base import ConfigurableAgent, Wishes
from turnfold.agents.edits import SetupRecord
from turnfold.agents.policies import WAIVER
from turnfold.cli import terminal
from turnfold.cli.agreement import agreed
from turnfold.setup.change import Work
from turnfold.setup.connection import Connecting
from turnfold.setup.plugins import HOSTS, Plugin, pi_folder
from turnfold.setup.removal import removal
from turnfold_core import protocol
from turnfold_core.protocol import InitializationOptions, SettingsFiles, UserError
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.schema import BUILTIN

_STRATEGIES = click.Choice(get_args(protocol.Strategy))
_KEEP_WARM = (
    "With an API key, turnfold can keep the prompt cache warm through a pause, by resending your"
    " last request while you are away. That costs money: in one pause, at most half of what the"
    " cache miss would cost. It is never done on a subscription. `turnfold replay` prices it on"
    " your own logs.\nKeep the cache warm?"
)


@click.command("setup")
@click.argument("host", type=click.Choice([*CONFIGURABLE, *HOSTS]))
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
@click.option(
    WAIVER,
    is_flag=True,
    help="Fold even if your organisation's managed settings or data residency then lapse.",
)
@click.option("--remove", is_flag=True, help="Undo the setup. turnfold's own settings stay.")
@click.option("--yes", "-y", is_flag=True, help="Ask nothing, and take the defaults.")
def command(
    host: str,
    model: str | None,
    strategy: str | None,
    port: int | None,
    status_line: bool | None,
    waive_policy: bool,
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
    settings, asks = _settings_under(host), not yes
    agent = CONFIGURABLE.get(host)
    chosen = {} if remove else _choices(host, settings, model, strategy, asks=asks)
    if remove:
        work_out: Callable[[], Work] = partial(removal, host)
    elif agent:
        wishes = _wishes(agent, settings, status_line, waive_policy, asks=asks)
        if asks and _wants_keep_warm(agent, settings):
            chosen["cache", "keepWarm"] = True
        work_out = partial(Connecting, agent, port, wishes)
    else:
        work_out = partial(_installation, host)
    setting_lines = [
        f"{settings.paths['global']}: set {'.'.join(key)} to {_shown(value)}"
        for key, value in chosen.items()
    ]
    work = agreed(work_out, setting_lines, asks=asks)
    work.apply()
    for key, value in chosen.items():
        settings.set(key, value, "global")
    if work.changes:
        terminal.say(f"Done. Restart {host} if it is running.")


def _installation(host: str) -> Work:
    return Work(Plugin(host).install())


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _wishes(
    agent: ConfigurableAgent,
    settings: LayeredSettings,
    status_line: bool | None,
    waives_policy: bool,
    *,
    asks: bool,
) -> Wishes:
    """Asks for what the flags leave open. A policy that the user has waived before stays waived."""
    record = SetupRecord.read(agent.folder())
    waives_policy = waives_policy or bool(record and record.waives_policy)
    if asks and not waives_policy and (lapse := agent.lapse(agent.lasting_forwardings().values())):
        waives_policy = click.confirm(f"{lapse}.\nFold all the same?", abort=True)
    if status_line is None and agent.lacks_status_line():
        status_line = not asks or click.confirm("Show the savings in a status line?", default=True)
    keys = [one.api_key_env for one in settings.current.providers.values() if one.api_key_env]
    return Wishes(waives_policy, bool(status_line), keys)


def _wants_keep_warm(agent: ConfigurableAgent, settings: LayeredSettings) -> bool:
    is_on_offer = agent.can_be_kept_warm and not settings.current.cache.keep_warm
    return is_on_offer and click.confirm(_KEEP_WARM)


def _settings_under(host: str) -> LayeredSettings:
    """The global settings as that host's sidecar will see them."""
    theirs = SettingsFiles.model_validate({"global": str(pi_folder() / "settings.json")})
    options = InitializationOptions(settings_files=theirs if host == "pi" else None)
    return LayeredSettings(None, options, terminal.warn)


def _choices(
    host: str, settings: LayeredSettings, model: str | None, strategy: str | None, *, asks: bool
) -> dict[tuple[str, ...], object]:
    """The settings that are to change."""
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
    return {
        ("compress", key): value for key, value in wanted.items() if value != getattr(current, key)
    }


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
