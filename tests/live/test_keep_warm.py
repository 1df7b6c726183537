"""The real Claude Code waits for a tool for longer than its cache lasts, on a clock moved ahead."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import proxies
from tests.clock import MovableClock
from tests.live.agents import PATIENCE, TURNFOLD, write_json
from tests.live.proxied_agents import Claude
from tests.live.test_clouds import LOGINS, CloudClaude
from tests.providers import Reply
from tests.providers.clouds import Bedrock
from tests.providers.expiring import Expiring

pytestmark = pytest.mark.hosts


class ExpiringBedrock(Expiring, Bedrock):
    pass


@pytest.mark.parametrize(
    ("kind", "is_on"),
    [(Expiring, True), (Expiring, False), (ExpiringBedrock, True)],
    ids=["on", "off", "on, and signed for Bedrock"],
)
def test_it_reads_its_cache_after_a_pause_only_if_that_was_kept_warm(
    program, project, home, tmp_path, monkeypatch, kind, is_on
):
    clock = MovableClock(tmp_path).install(monkeypatch.setattr)
    monkeypatch.setitem(LOGINS, ExpiringBedrock, LOGINS[Bedrock])
    with kind() as provider, ThreadPoolExecutor() as pool:
        claude = (Claude if kind is Expiring else CloudClaude)(program("claude"), provider, home)
        claude.env |= clock.environment
        claude.launcher = [*TURNFOLD, "run", *["--keep-warm"] * is_on, "--"]
        wait = "touch waiting; while [ -e waiting ]; do sleep 0.05; done"
        hooks = {"PostToolUse": [{"hooks": [{"type": "command", "command": wait}]}]}
        write_json(project / ".claude/settings.json", {"hooks": hooks})
        (project / "notes").write_text("Nothing yet.")
        replies = [Reply("", calls=[claude.reading(project / "notes")])]
        provider.respond = lambda r: replies.pop() if replies and r.body.get("tools") else Reply()

        answer = pool.submit(claude.prompt, project, "Read the notes.")
        try:
            provider.wait_for((project / "waiting").exists, PATIENCE)
            clock.advance(271)
            if is_on:
                provider.wait_for(lambda: claude.sessions(project)[0]["bill"]["keepAlives"], 25)
            clock.advance(100)
        finally:
            (project / "waiting").unlink(missing_ok=True)
        assert answer.result() == "ok"
        savings = json.loads(claude.turnfold(project, "savings", "--json"))
        proxies.kill(home)

    first, *keep_alives, last = (one for one in provider.model_requests if one.body.get("tools"))
    assert (len(keep_alives), provider.refusals) == (is_on, [])
    assert last.usage.cache_read == first.usage.cache_write * is_on
    assert first.usage.cache_write > 0
    bill = savings["total"]["bill"]
    assert (bill["keepAlives"], bill["keepAliveGain"] > bill["keepAliveCost"]) == (is_on, is_on)
