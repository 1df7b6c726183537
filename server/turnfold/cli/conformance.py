import asyncio
from collections import Counter
from pathlib import Path

import click

from turnfold.cli import terminal
from turnfold.conformance import junit
from turnfold.conformance.player import ScenarioResult, play
from turnfold.conformance.scenario import BUNDLED, Scenario

_STYLES = {"passed": "green", "failed": "red", "skipped": "dim"}


def _scenario(name: str) -> Scenario:
    bundled = {path.stem: path for path in BUNDLED}
    if name not in bundled and not Path(name).exists():
        raise click.UsageError(f"{name} is neither a file nor one of {', '.join(bundled)}")
    return Scenario.load(bundled.get(name, Path(name)))


@click.command("conformance")
@click.argument("server", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--scenario",
    "names",
    metavar="NAME|FILE",
    multiple=True,
    help="Play only this scenario. May be repeated.",
)
@click.option("--junit", "as_junit", is_flag=True, help="Print JUnit XML instead of a table.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=30,
    show_default=True,
    help="Seconds to wait for each step.",
)
def command(
    server: tuple[str, ...], names: tuple[str, ...], as_junit: bool, timeout: float
) -> None:
    """Test a server against turnfold's protocol. Exits with 1 if a check fails.

    Each scenario gets a scratch home and project, and needs no key or network.

    \b
    Examples:
      turnfold conformance -- turnfold serve
      turnfold conformance --junit -- node my-server.js > report.xml
    """
    scenarios = [_scenario(name) for name in names or [path.stem for path in BUNDLED]]
    outcomes = [o for one in scenarios for o in asyncio.run(play(one, server, timeout))]
    if as_junit:
        click.echo(junit.report(outcomes))
    else:
        _show(outcomes)
    raise click.exceptions.Exit(any(outcome.verdict == "failed" for outcome in outcomes))


def _show(outcomes: list[ScenarioResult]) -> None:
    table = terminal.table("Scenario", "Check", "Result")
    for one in outcomes:
        check = terminal.text(one.check)
        if one.why:
            check.append("\n").append(terminal.text(one.why, "red"))
        verdict = terminal.text(one.verdict, _STYLES[one.verdict])
        table.add_row(terminal.text(one.scenario), check, verdict)
    counts = Counter(outcome.verdict for outcome in outcomes)
    terminal.show(table, "", ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
