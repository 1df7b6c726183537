import json
from copy import deepcopy
from pathlib import Path
from typing import Any, get_args

import click

from turnfold.cli import project, setting_keys, terminal
from turnfold_core.protocol import Scope, UserError
from turnfold_core.settings import files, tree, trust
from turnfold_core.settings.layers import DEFAULT, LayeredSettings
from turnfold_core.settings.tree import Key

_scope_option = click.option(
    "--scope", type=click.Choice(get_args(Scope)), help="Which settings file to change."
)


@click.group("config", invoke_without_command=True)
@terminal.project_option
@terminal.json_option
@click.pass_context
def command(ctx: click.Context, folder: Path, as_json: bool) -> None:
    """Show each effective setting and where it came from. Keys are never printed.

    \b
    Examples:
      turnfold config
      turnfold config set compress.targetTokens 60000
    """
    ctx.obj = settings = project.settings_of(folder)
    if not ctx.invoked_subcommand:
        _list(settings, (), as_json)
    ctx.meta["as_json"] = as_json


@command.command("get")
@click.argument("name", metavar="KEY")
@terminal.json_option
@click.pass_context
def get(ctx: click.Context, name: str, as_json: bool) -> None:
    """Print one effective value, or a section.

    \b
    Example:
      turnfold config get compress.model
    """
    key, values = setting_keys.parsed(name), setting_keys.shown(ctx.obj.current)
    if not tree.has(values, key):
        raise setting_keys.unknown(key)
    as_json = as_json or ctx.meta["as_json"]
    if as_json or isinstance(tree.get(values, key), dict):
        _list(ctx.obj, key, as_json)
    else:
        terminal.say(_written(tree.get(values, key)))


@command.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("name", metavar="KEY")
@click.argument("value")
@_scope_option
@click.pass_obj
def set_(settings: LayeredSettings, name: str, value: str, scope: Scope | None) -> None:
    """Change a setting. VALUE is JSON, or plain text.

    It goes to the project's file if there is one and a project may set it, else to the global file.

    \b
    Examples:
      turnfold config set compress.keepTurns 3
      turnfold config set providers.lab \\
        '{"api": "openai-completions", "baseUrl": "http://127.0.0.1:8000/v1"}'
    """
    key = setting_keys.parsed(name)
    if setting_keys.is_section(key):
        raise UserError(f"{name} is a section; set its keys one at a time")
    decoded = _decoded(key, value)
    if key[0] == "providers" and len(key) == 2 and not isinstance(decoded, dict):
        raise UserError(f"{name} is neither a provider's field nor given as a JSON object")
    for inner, _ in [((), None), *tree.leaves(decoded if isinstance(decoded, dict) else {})]:
        if not setting_keys.is_known((*key, *inner)):
            raise setting_keys.unknown((*key, *inner))
    scope = _scope(settings, key, decoded, scope)
    settings.set(key, decoded, scope)
    terminal.say(f"Set {name} in {settings.paths[scope]}")
    project.warn_if_overridden(settings, key, scope)


@command.command("unset")
@click.argument("name", metavar="KEY")
@_scope_option
@click.pass_obj
def unset(settings: LayeredSettings, name: str, scope: Scope | None) -> None:
    """Remove a setting from the nearest file that has it.

    \b
    Example:
      turnfold config unset compress.keepTurns
    """
    key = setting_keys.parsed(name)
    scopes: list[Scope] = [scope] if scope else ["project", "global"]
    for one in scopes:
        if tree.has(files.read(settings.paths[one]), key):
            settings.unset(key, one)
            return terminal.say(f"Removed {name} from {settings.paths[one]}")
    if not setting_keys.is_known(key):
        raise setting_keys.unknown(key)
    return terminal.say(f"{name} is not set" + (f" in {settings.paths[scope]}" if scope else ""))


def _decoded(key: Key, value: str) -> Any:
    try:
        decoded = json.loads(value)
    except (ValueError, RecursionError):
        return value
    is_digits = type(decoded) in (int, float) and not setting_keys.is_number(key)
    return value if is_digits else decoded


def _scope(settings: LayeredSettings, key: Key, value: Any, asked: Scope | None) -> Scope:
    """A project's file gets committed, so it takes no key, and nothing that would be ignored."""
    if (asked or settings.scope_for(key)) == "global":
        return "global"
    content = files.read(settings.paths["project"])
    tree.put(content, key, deepcopy(value))
    trust.remove_forbidden(content)
    if tree.get(content, key, ...) == value and key != setting_keys.API_KEY:
        return "project"
    if asked:
        raise UserError(f"a project may not give {'.'.join(key)} that value; use --scope global")
    return "global"


def _list(settings: LayeredSettings, under: Key, as_json: bool) -> None:
    leaves = tree.leaves(setting_keys.shown(settings.current))
    found = [(key, value) for key, value in leaves if key[: len(under)] == under]
    origins = {key: settings.origins.get(key, DEFAULT) for key, _ in found}
    if as_json:
        report = {".".join(key): {"value": value, "origin": origins[key]} for key, value in found}
        return terminal.show_json(report)
    scopes = {str(path): scope for scope, path in settings.paths.items()}
    rows = terminal.table("Setting", "Value", "From")
    rows.columns[0].no_wrap = rows.columns[2].no_wrap = True
    section: Key = ()
    for key, value in found:
        origin = scopes.get(origins[key], origins[key])
        if key[0] == "providers" and value is None and origin == DEFAULT:
            continue
        if section != (section := key[:-1]):
            rows.add_row(terminal.text(".".join(section), "bold"))
        source = terminal.text(origin, "dim" if origin == DEFAULT else "cyan")
        rows.add_row(terminal.text(f"  {key[-1]}"), terminal.text(_written(value)), source)
    terminal.show(rows, "")
    for scope, path in settings.paths.items():
        terminal.say(f"{scope}: {path}" + ("" if files.stamp(path) else " (absent)"))
    return None


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
