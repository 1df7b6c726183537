"""Claude Code's SessionStart and UserPromptSubmit hook: no prompt goes out unless it safely can.

After `setup` it is run as `python -m turnfold.agents.claude_hook SERVICE_FOLDER SETTINGS_FOLDER`.
`run` gives the word `run` in place of that folder, and may add `--waive-policy`.
"""

import json
import os
import shlex
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from turnfold.agents import outgrown, policies
from turnfold.agents.claude import Claude, overridden
from turnfold.agents.claude_settings import SERVER_VARIABLES, ClaudeSettings, replaced_variables
from turnfold.agents.documents import CannotConnect, Document
from turnfold.agents.revival import revive
from turnfold.service.control import Service
from turnfold.service.plan import Forwarding, proxy_address

_RELOAD_SECONDS = 3  # Claude Code reads changed settings once they have been still for a second


def under_setup(event: Document, service: Service, folder: Path) -> str | None:
    """Gets the proxy running, and says why the prompt must not go out, if it must not."""
    record = revive(service, folder)
    if _is_start(event) and any(one.scheme == "https" for one in record.forwardings.values()):
        _renew_trust(service)
    if not (in_use := _in_use(record.forwardings.values())):
        return None  # a project's settings or `turnfold run` chose another
    if _distrust_mark(service).exists():
        return "turnfold's files had gone, so it has a new certificate. Restart Claude Code."
    if any(url != one.address(record.port) for url, one in in_use.items()):
        time.sleep(_RELOAD_SECONDS)
        return (
            "turnfold's proxy has moved to another port. Send the prompt again, or restart"
            " Claude Code if this message returns."
        )
    try:
        reason = overridden(record, _own_variables())
    except CannotConnect as error:
        reason = str(error)
    if reason:
        return f"{reason}. Start with `turnfold run -- claude`, or run `turnfold setup claude`."
    if not record.waives_policy and (lapse := Claude().lapse(in_use.values())):
        return (
            f"{lapse}. Run `turnfold setup claude` with --remove to keep them, or with"
            f" {policies.WAIVER} to fold without them, and restart Claude Code."
        )
    return None


def under_run(service: Service, *, waives_policy: bool) -> str | None:
    """Says why the prompt must not go out, if the user has signed in since the start."""
    forwardings = plan.routes.values() if (plan := service.plan()) else ()
    if not waives_policy and (lapse := Claude().lapse(_in_use(forwardings).values())):
        return f"{lapse}. Start it without turnfold, or with `turnfold run {policies.WAIVER}`."
    return None


def give_commands_their_own_variables(service: Service) -> None:
    """Keeps the commands that Claude Code runs from inheriting the proxy's address and roots."""
    if not (script := os.environ.get("CLAUDE_ENV_FILE")):
        return
    at_start, lines = _environment_at_start(), []
    for name, in_settings in replaced_variables(os.environ).items():
        now = os.environ.get(name, "")
        is_ours = not now or proxy_address(now) or Path(now).parent == service.folder
        if is_ours and name.isidentifier():
            own = at_start.get(name) if in_settings is None else str(in_settings)
            lines.append(f"unset {name}" if own is None else f"export {name}={shlex.quote(own)}")
    with Path(script).open("a") as file:
        file.writelines(f"{line}\n" for line in lines)


def _renew_trust(service: Service) -> None:
    """Claude Code reads its roots once, before any hook, so new ones help only the next start."""
    from turnfold.agents import claude_trust  # no prompt need wait for it

    if claude_trust.lacks_authority(service):
        _distrust_mark(service).touch()
    claude_trust.write(service, _own_variables())


def _distrust_mark(service: Service) -> Path:
    claude = _claude_process()
    started = f"{claude.pid}-{claude.create_time()}" if claude else os.urandom(8).hex()
    return service.folder / f"distrusted-by-{started}"


def _claude_process() -> psutil.Process | None:
    with suppress(KeyError, ValueError, psutil.Error):
        return psutil.Process(int(os.environ["CLAUDE_PID"]))
    return None


def _is_start(event: Document) -> bool:
    return bool(event["hook_event_name"] == "SessionStart")


def _in_use(forwardings: Iterable[Forwarding]) -> dict[str, Forwarding]:
    urls = [os.environ.get(name, "") for name in SERVER_VARIABLES]
    return {url: one for one in forwardings for url in urls if one.is_named_by(url)}


def _own_variables() -> dict[str, str]:
    """What Claude Code's variables would be without turnfold."""
    at_start, settings = _environment_at_start(), ClaudeSettings(os.environ)
    own = ClaudeSettings(at_start).variables(settings.of_user())
    # Any other variable is as this process has it, which includes what a project's settings say.
    ours = {*replaced_variables(os.environ), *filter(_holds_our_address, SERVER_VARIABLES)}
    others = {name: value for name, value in os.environ.items() if name not in ours}
    return others | {name: own[name] for name in ours if name in own}


def _holds_our_address(variable: str) -> bool:
    return bool(proxy_address(os.environ.get(variable)))


def _environment_at_start() -> dict[str, str]:
    """Claude Code's, before it laid its settings over it."""
    with suppress(psutil.Error):
        return claude.environ() if (claude := _claude_process()) else {}
    return {}


def main(service_folder: str, settings_folder: str, *flags: str) -> None:
    event, service = json.load(sys.stdin), Service(Path(service_folder))
    if _is_start(event):
        give_commands_their_own_variables(service)
    if settings_folder == "run":
        reason = under_run(service, waives_policy=policies.WAIVER in flags)
    else:
        reason = under_setup(event, service, Path(settings_folder))
    if _is_start(event):
        return
    if reason:
        print(json.dumps({"decision": "block", "reason": reason}))
    elif plan := service.plan():
        plan.use_locations()
        if _in_use(plan.routes.values()) and (
            warning := outgrown.news_for(event["session_id"], service)
        ):
            print(json.dumps({"systemMessage": warning}))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
