"""The real Claude Code behind `turnfold run`, where a request must go as it came."""

import json
import re

import pytest

from tests import proxies
from tests.live.agents import TURNFOLD, write_json
from tests.live.proxied_agents import Claude, Model
from tests.providers import Failure
from tests.repair.gateway import FOLD, STYLES, source

pytestmark = pytest.mark.hosts


@pytest.fixture
def claude(program, provider, home, project):
    agent = Claude(program("claude"), provider, home)
    agent.launcher = [*TURNFOLD, "run", "--"]
    write_json(home / "settings.json", {"compress": {"strategy": "turns", "keepTurns": 0}})
    (project / "sums.py").write_text(source("sums", 160))
    yield agent
    proxies.kill(home)


def test_a_body_that_claude_code_has_hashed_is_not_folded(claude, provider, project):
    claude.env["_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"] = "1"
    model = Model(claude)
    model.turn(project, claude.reading(project / "sums.py"))
    sent = model.turn(project)
    assert re.search(r"cch=(?!00000)", sent) and FOLD not in sent
    status = json.loads(claude.turnfold(project, "status", "--json"))
    assert "hash of its body" in status["compress"]["reason"]


def test_claude_code_never_sees_a_wrapped_refusal_of_a_fold(claude, provider, project):
    model = Model(claude)
    respond, refusal = provider.respond, Failure(*STYLES["wrapped"]("Unexpected content."))
    provider.respond = lambda request: refusal if FOLD in str(request.body) else respond(request)
    model.turn(project, claude.reading(project / "sums.py"))
    assert FOLD not in model.turn(project)
    assert [request.status for request in provider.model_requests[-2:]] == [400, 200]
    assert "may not work" in claude.attempt(project, *TURNFOLD, "doctor", "--json").stdout
