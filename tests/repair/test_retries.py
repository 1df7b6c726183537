"""The one retry after a refusal that one of our edits caused."""

import json

import pytest

from tests.providers import Reply
from tests.repair.gateway import (
    ANTHROPIC,
    BOUND,
    CHAT,
    FOLD,
    FOR_ROOM,
    GEMINI,
    MARKED,
    RESPONSES,
    STYLES,
    Client,
    Gateway,
    agent_for,
    edits_in,
    newest_result,
    with_history,
)
from turnfold_core.protocol import OnResponseParams, StatusParams

HOUR = 3600
BAD_IMAGE = 400, {"error": {"message": "Could not process image"}}
ADAPTIVE = {"compress": {"model": "builtin"}}


async def turns(client, agent, count):
    for _ in range(count):
        await client.turn(agent)
    return agent


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("api", "model"), [(CHAT, MARKED), (RESPONSES, MARKED), (ANTHROPIC, BOUND)]
)
async def test_refused_markers_cost_one_retry_and_folding_goes_on(project, api, model, style):
    gateway = Gateway(refuses={"markers"}, style=style)
    async with Client(project, gateway) as client:
        await turns(client, agent_for("s", api, model), 5)
    assert len(gateway.statuses) - gateway.statuses.count(200) == 1 and FOLD in gateway.last
    (warning,) = client.warnings
    assert "cache markers" in warning and "Provider returned error" not in warning


@pytest.mark.parametrize("style", STYLES)
async def test_refused_clearing_costs_one_retry_and_no_thinking(project, style):
    gateway = Gateway(refuses={"clearing"}, style=style)
    async with Client(project, gateway, ADAPTIVE) as client:
        client.target = {"context_window": 40_000}
        agent = agent_for("s", ANTHROPIC, BOUND)
        await client.turn(agent, reads=18)
    (at,) = (n for n, status in enumerate(gateway.statuses) if status != 200)
    assert json.dumps(gateway.seen[at + 1][1]).count('"signature"') == at
    assert "clearing" in client.warnings[0]


@pytest.mark.parametrize("api", [CHAT, RESPONSES, ANTHROPIC, GEMINI])
async def test_where_every_fold_is_refused_the_request_goes_as_it_came(project, api):
    gateway = Gateway(refuses={"results"})
    async with Client(project, gateway) as client:
        agent = await turns(client, agent_for("s", api), 5)
        assert gateway.statuses.count(400) <= 2
        agent.prompt("Next.")
        assert not (result := await client.transform(agent)).changed
        status = await client.engine.status(StatusParams(session_id="s"))
    assert "refused" in result.reason and status.compress.reason == result.reason


async def test_where_steps_may_not_go_results_are_still_shortened(project):
    gateway = Gateway(refuses={"steps"})
    settings = {"compress": {"model": "builtin", "targetTokens": 3000}}
    async with Client(project, gateway, settings) as client:
        await client.turn(agent_for("s"), reads=20)
    assert gateway.statuses.count(400) == 1 and FOLD in gateway.last


async def test_a_suspicion_stays_in_its_session_until_it_is_met_again(project):
    gateway = Gateway(refuses={"markers"})
    async with Client(project, gateway) as client:
        counts = []
        for name in "abc":
            await turns(client, agent_for(name, RESPONSES, MARKED), 3)
            counts.append(gateway.statuses.count(400))
    assert counts == [1, 2, 2]


async def test_a_host_that_reports_only_refusals_still_gets_its_folds(project):
    gateway = Gateway(refuses={"markers"}, style="plain")
    async with Client(project, gateway) as client:
        client.reports_success = False
        await turns(client, agent_for("s", RESPONSES, MARKED), 5)
    assert gateway.statuses.count(400) == 2 and FOLD in gateway.last


async def test_when_the_unedited_request_overflows_the_next_retry_fits(project):
    gateway = Gateway(refuses={"markers"})
    gateway.rules.context_window = 14_000
    async with Client(project, gateway) as client:
        agent = with_history("s", 10, RESPONSES, MARKED)
        agent.answer("Done.")
        agent.prompt("Next.")
        assert "exceeds the context window" in (await client.call(agent)).text
        assert (await client.call(agent)).is_success


async def test_a_passing_error_stops_an_edit_for_an_hour_in_one_session(project):
    gateway = Gateway()
    async with Client(project, gateway) as client:
        agent = await turns(client, agent_for("s"), 2)
        gateway.odd_replies.append(BAD_IMAGE)
        await turns(client, agent, 2)
        assert FOLD not in gateway.last
        client.clock += HOUR
        await client.turn(agent)
        assert FOLD in gateway.last and "folds" not in client.lessons()


@pytest.mark.parametrize(("api", "model"), [(RESPONSES, MARKED), (ANTHROPIC, BOUND)])
async def test_an_error_of_the_hosts_own_reaches_it_and_costs_nothing(project, api, model):
    gateway = Gateway()
    async with Client(project, gateway) as client:
        agent = await turns(client, agent_for("s", api, model), 2)
        agent.prompt("Look at this picture.")
        await client.read(agent)
        gateway.odd_replies += [BAD_IMAGE] * 2
        assert "Could not process image" in (await client.call(agent)).text
        await client.call(agent)
        assert client.warnings == [] and client.lessons().keys() <= {"token_ratio"}
    first, retry, again = (body for _, body in gateway.seen[-3:])
    assert again == first != retry


async def test_thinking_that_is_bound_to_the_folded_view_goes_with_the_folds(project):
    gateway = Gateway()
    async with Client(project, gateway) as client:
        agent = await turns(client, agent_for("s", ANTHROPIC, BOUND), 2)
        agent.prompt("Next.")
        await client.read(agent)
        gateway.refuses = {"results"}
        assert (await client.read(agent)).is_success and FOLD not in gateway.last
        await turns(client, agent, 3)


async def test_a_new_fold_that_is_refused_gives_way_to_the_view_that_holds_the_thinking(project):
    gateway = Gateway()
    async with Client(project, gateway) as client:
        agent = await turns(client, agent_for("s", ANTHROPIC, BOUND), 2)
        served = gateway.last
        gateway.odd_replies.append(BAD_IMAGE)
        agent.prompt("Next.")
        assert (await client.call(agent)).is_success
    assert gateway.last.count(FOLD) == served.count(FOLD) > 0
    assert gateway.last.count('"signature"') == served.count('"signature"') + 1


async def test_a_model_that_wants_its_thinking_back_gets_it_after_one_that_binds_it(project):
    gateway = Gateway(style="plain")
    async with Client(project, gateway) as client:
        agent = await turns(client, agent_for("s", ANTHROPIC, BOUND), 3)
        agent.model, gateway.refuses = "deepseek-v4", {"thinking"}
        await turns(client, agent, 3)
    assert gateway.statuses.count(400) == 1


async def test_a_history_that_would_not_fit_keeps_its_folds_in_the_retry(project):
    gateway = Gateway()
    gateway.rules.context_window = 8000
    async with Client(project, gateway) as client:
        client.target = {"context_window": 8000}
        agent = await turns(client, agent_for("s", RESPONSES, MARKED), 7)
        gateway.refuses = {"markers"}
        await turns(client, agent, 2)
        assert gateway.statuses.count(400) == 1

        gateway.refuses = {"results"}
        agent.prompt("Next.")
        await client.call(agent)
        assert "exceeds the context window" in (await client.call(agent)).text


async def test_an_overflow_stands_when_the_smaller_request_is_refused_for_its_folds(project):
    gateway = Gateway(refuses={"results"})
    gateway.rules.context_window = 14_000
    async with Client(project, gateway, FOR_ROOM) as client:
        response = await client.call(with_history("s", 12))
    assert gateway.statuses == [400, 400] and "maximum context length" in response.text


@pytest.mark.parametrize("wording", [None, "bedrock", "openrouter"])
@pytest.mark.parametrize("style", ["plain", "wrapped"])
async def test_where_clearing_is_dropped_an_overflow_gets_a_retry_that_fits(
    project, style, wording
):
    gateway = Gateway(drops_clearing=True, style=style)
    gateway.rules.context_window, gateway.rules.token_ratio = 60_000, 1.6
    gateway.rules.overflow_wording = wording
    async with Client(project, gateway, ADAPTIVE) as client:
        client.target = {"context_window": 60_000}
        agent = with_history("s", 30, ANTHROPIC, BOUND)
        original, result = agent.body(), newest_result(agent)
        assert (await client.call(agent)).is_success and result in gateway.last
        assert gateway.statuses == [400, 200]
        assert "clearing" in edits_in(gateway.seen[0][1], original)
        assert client.lessons().keys() == {"clearing", "token_ratio"}


async def test_the_usage_of_a_request_whose_clearing_may_have_been_dropped_teaches_no_ratio(
    project,
):
    async with Client(project, Gateway(), ADAPTIVE) as client:
        result = await client.transform(
            with_history("s", 30, ANTHROPIC, BOUND), context_window=60_000
        )
        assert "context_management" in result.body.members
        usage = {"input_tokens": result.tokens.before * 2}
        report = OnResponseParams(request_id=result.request_id, status=200, usage=usage)
        await client.engine.on_response(report)
        assert client.lessons() == {}


async def test_a_client_that_failed_open_on_an_outgrown_history_gets_a_request_that_fits(project):
    gateway = Gateway()
    gateway.rules.context_window = 14_000
    async with Client(project, gateway, FOR_ROOM) as client:
        agent = with_history("s", 12)
        _, (status, error) = gateway.verdict(agent, agent.body(), {})
        report = {"session_id": "s", "api": CHAT, "status": status, "error": error}
        verdict = await client.engine.on_response(OnResponseParams(body=agent.body(), **report))
    assert gateway.post(agent, verdict.retry, Reply()).is_success


@pytest.mark.parametrize(
    ("status", "words", "is_retried"),
    [
        (500, "Jinja Exception: Conversation roles must alternate", True),
        (404, "No endpoints found that support cache_control", True),
        (502, "kimi-k2-thinking is unavailable", False),
        (400, "Your credit balance is too low", False),
        (429, "Too many tokens", False),
    ],
)
async def test_only_a_fault_in_the_request_earns_a_retry(project, status, words, is_retried):
    gateway = Gateway()
    async with Client(project, gateway) as client:
        agent = await turns(client, agent_for("s"), 2)
        agent.prompt("Next.")
        gateway.odd_replies.append((status, words))
        assert (await client.call(agent)).is_success == is_retried
