from pathlib import Path

import click

from turnfold.cli import project, terminal
from turnfold.cli.doctor import agents, basics, llama, plugins, providers
from turnfold.cli.doctor.finding import Finding
from turnfold_core.engine import Engine
from turnfold_core.protocol import StatusParams, UserError

_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


@click.command("doctor")
@click.option("--url", metavar="URL", help="A llama-server to examine, if not the configured one.")
@click.option("--model", default="", metavar="ID", help="Which model, on a server in router mode.")
@click.option(
    "--cache-test",
    is_flag=True,
    help="Measure whether turnfold's calls evict a conversation. Displaces the server's cache.",
)
@terminal.project_option
@terminal.json_option
def command(url: str | None, model: str, cache_test: bool, folder: Path, as_json: bool) -> None:
    """Check the settings, the store, keys, models, providers, agents and a local llama-server.

    Each problem comes with its fix, and makes the exit status 1.

    \b
    Examples:
      turnfold doctor
      turnfold doctor --url http://127.0.0.1:8080 --cache-test
    """
    if url is not None and not url.startswith(("http://", "https://")):
        raise click.UsageError("--url must begin with http:// or https://")

    async def examine(engine: Engine) -> list[Finding]:
        findings = [*basics.settings(engine), *basics.store(engine), *basics.keys(engine)]
        status = await engine.status(StatusParams())
        findings += await basics.models(engine, status)
        findings += basics.sessions(status)
        findings += basics.reasoning_zip(engine, status)
        findings += [*await providers.network(), *providers.records(engine)]
        findings += providers.lessons(engine)
        if target := llama.target(engine, url, model, is_wanted=cache_test):
            findings += await llama.examine(engine, target, cache_test=cache_test)
        return findings

    # Whatever the engine would warn of is among the findings.
    findings = project.with_engine(folder, examine, lambda _: None)
    findings += [*agents.examine(), *plugins.examine()]
    if as_json:
        terminal.show_json({"findings": [finding.to_json() for finding in findings]})
    else:
        _show(findings)
    if problems := sum(finding.level == "problem" for finding in findings):
        raise UserError(f"found {terminal.counted(problems, 'problem')}")


def _show(findings: list[Finding]) -> None:
    rows = terminal.table("", "", "")
    rows.columns[0].no_wrap = rows.columns[1].no_wrap = True
    for finding in findings:
        level = terminal.text(finding.level, _STYLES[finding.level])
        rows.add_row(level, terminal.text(finding.topic, "bold"), terminal.text(finding.text))
        if finding.fix:
            rows.add_row("", "", terminal.text(f"Fix: {finding.fix}", "cyan"))
    terminal.show(rows)
