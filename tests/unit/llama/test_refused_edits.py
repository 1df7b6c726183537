"""A self-hosted server that refuses a pinned slot or a zipped trace."""

import pytest

from tests.local_host import REASONING, TRACE, answer, raw, zip_on
from turnfold_core.protocol import OnResponseParams


async def retry_after(host, error):
    """Reports a refusal, and then that its retry was served. Gives the retry's body."""
    report = OnResponseParams(request_id=host.request_id, status=400, error=error)
    retry = (await host.engine.on_response(report)).retry
    await host.response(raw(answer("", "Fine.")), request_id=retry.request_id)
    return retry.body.value()


@pytest.mark.parametrize("error", ["Unrecognized request argument: id_slot", "Bad request"])
async def test_a_refused_slot_is_left_out(connect, llama, error):
    host = connect(zip_on(slots=True))
    assert "id_slot" in await host.request("Hello")
    assert await retry_after(host, error) == host.agent.body()
    assert "id_slot" not in await host.request()
    assert "pinned slot" in host.warnings[0]


async def test_refused_traces_give_way_to_the_reasoning(connect, llama):
    host = connect(zip_on())
    await host.turn(wait=False)
    await host.end_turn()
    assert (await host.request("More"))["messages"][2]["reasoning_content"] == TRACE
    assert await retry_after(host, "Bad request") == host.agent.body()
    assert (await host.request())["messages"][2]["reasoning_content"] == REASONING
    assert "zipped reasoning" in host.warnings[0]
