"""The saving that is reported, held against the same agent's bill without turnfold."""

from collections import Counter

import pytest

from tests.conformance.bench import FORMATS
from tests.providers import Agent, Provider, Reply, ToolCall
from tests.unit.folding.running import ANTHROPIC, CHAT, adaptive, exchange, running, said
from turnfold_core import protocol as c
from turnfold_core.handoff.reasons import NET_LOSS, NOT_CLEARED

PRICES = c.Prices(input=4, output=20, cache_read=0.4, cache_write=5)


def text_of(path, lines=150):
    name = path.removesuffix(".py")
    return "\n".join(f"    {name}_value_{n} = compute({n * 37}, '{name}')" for n in range(lines))


class Worker:
    """Works on some files in each turn, and first reads any of them that it cannot see."""

    def __init__(self, api, provider, *, fetch="read", model=None):
        self.agent = Agent(api, model, system="Follow the house style. " * 1200, cache_markers=True)
        self.provider, self.fetch, self.reads = provider, fetch, Counter()

    async def work(self, sidecar, turns, **target):
        for number, paths in enumerate(turns):
            self.agent.prompt(f"Do part {number}.")
            for path in paths:
                while not await self._step(sidecar, path, target):
                    pass
            await self._call(sidecar, lambda _: Reply("That part is done."), target)

    async def _step(self, sidecar, path, target):
        """One call, which says whether the agent could go on to check the file."""

        def decide(request):
            if text_of(path) in said(request.seen or request.body):
                return Reply("", calls=[ToolCall("bash", {"command": f"lint {path}"})])
            self.reads[path] += 1
            tool = self.fetch if self.reads[path] > 1 else "read"
            return Reply("", calls=[ToolCall(tool, {"path": path})])

        await self._call(sidecar, decide, target)
        is_done = self.agent.open_calls[0][1] == "bash"
        self.agent.result("ok" if is_done else text_of(path))
        return is_done

    async def _call(self, sidecar, decide, target):
        self.provider.respond, body, headers = decide, self.agent.body(), {}
        if sidecar:
            body = await sidecar.send(self.agent, body=body, prices=PRICES, **target)
            headers = sidecar.result.headers
        response = self.agent.post(self.provider, body, headers)
        self.agent.accept(response)
        if sidecar:
            report = {"request_id": sidecar.result.request_id, "reply": response.text}
            await sidecar.engine.on_response(c.OnResponseParams(status=200, **report))


def paid(provider):
    """For input and for output, in dollars."""
    usages = [request.usage for request in provider.model_requests]
    inputs = sum(
        PRICES.input * (usage.input - usage.cache_read - usage.cache_write)
        + PRICES.cache_read * usage.cache_read
        + PRICES.cache_write * usage.cache_write
        for usage in usages
    )
    return inputs / 1e6, sum(PRICES.output * usage.output for usage in usages) / 1e6


# New files in each turn, and now and then an old one; or the same files all the time.
MOVING_ON = [
    [f"a{n}.py", f"b{n}.py", *([f"a{n - 4}.py"] * (n % 3 == 0 and n > 4))] for n in range(10)
]
COMING_BACK = [["a.py", "b.py", "c.py"]] * 5


@pytest.mark.parametrize("api", FORMATS)
@pytest.mark.parametrize(("turns", "is_gain"), [(MOVING_ON, True), (COMING_BACK, False)])
async def test_the_reported_saving_is_the_true_one(provider, api, turns, is_gain):
    with Provider() as control:
        provider.token_ratio = control.token_ratio = 1.3
        await Worker(api, control).work(None, turns)
    worker = Worker(api, provider)
    async with running(keepTurns=0) as sidecar:
        await worker.work(sidecar, turns)
        bill = (await sidecar.engine.status(c.StatusParams())).bill

    true_saving = (sum(paid(control)) - sum(paid(provider))) / paid(control)[0]
    assert 1 - bill.after / bill.before == pytest.approx(true_saving, abs=0.03)
    assert true_saving > 0.1 if is_gain else true_saving < -0.1
    again = sum(worker.reads.values()) - len(worker.reads)
    assert again >= 2 and bill.rereads > 0
    assert bill.reread_tokens == pytest.approx(again * 2200, rel=0.2)


async def test_a_recall_is_turnfolds_cost_too(provider):
    with Provider() as control:
        await Worker(CHAT, control).work(None, COMING_BACK)
    worker = Worker(CHAT, provider, fetch="mcp__turnfold__recall")
    async with running(keepTurns=0) as sidecar:
        await worker.work(sidecar, COMING_BACK, recall=worker.fetch)
        bill = (await sidecar.engine.status(c.StatusParams())).bill
    assert bill.before == pytest.approx(paid(control)[0], rel=0.03)
    assert bill.after - bill.rereads < bill.before < bill.after


async def test_after_sessions_that_lost_money_it_folds_only_when_that_is_free(project, provider):
    async def fresh_session(name, **target):
        async with adaptive(project) as sidecar:
            turns = [[f"{name}{path}" for path in paths[:2]] for paths in MOVING_ON[:5]]
            worker = Worker(CHAT, provider, **target)
            await worker.work(sidecar, turns, session_id=name)
            status = await sidecar.engine.status(c.StatusParams(session_id=name))
            worker.agent.prompt("Back from lunch.")
            await sidecar.send(worker.agent, after=7200, session_id=name)
            return status, sidecar.result.changed

    async with running(project, keepTurns=0) as sidecar:
        for name in "xyz":
            turns = [[f"{name}{path}" for path in paths] for paths in COMING_BACK]
            await Worker(CHAT, provider).work(sidecar, turns, session_id=name)

    guarded, folds_when_cold = await fresh_session("same")
    assert guarded.compress.spans == 0 and folds_when_cold
    assert NET_LOSS in (guarded.compress.reason, guarded.warning)
    async with running(project) as sidecar:
        await Worker(CHAT, provider).work(sidecar, [["a.py"]], session_id="by turns")
        assert not (await sidecar.engine.status(c.StatusParams(session_id="by turns"))).warning
    elsewhere, _ = await fresh_session("other", model="another")
    assert elsewhere.compress.spans > 0


async def test_clearing_that_a_gateway_ignores_leaves_nothing_out(provider):
    provider.clearing = "ignore"
    agent = Agent(ANTHROPIC, "claude-opus-5-6", cache_markers=True)
    agent.prompt("Read it all.")
    async with adaptive() as sidecar:
        while not any("context_management" in one.body for one in provider.model_requests):
            path = f"file{len(agent.history)}.py"
            reply = Reply("", "Next.", [ToolCall("read", {"path": path})])
            await exchange(sidecar, agent, provider, reply, context_window=60_000)
            agent.result(text_of(path))
        status = await sidecar.engine.status(c.StatusParams())
        await exchange(sidecar, agent, provider, reply, context_window=600_000)
        later = (await sidecar.engine.status(c.StatusParams())).compress
    for compress in (status.compress, later):
        assert (compress.spans, compress.tokens_saved, compress.reason) == (0, 0, NOT_CLEARED)
        assert compress.total_tokens_saved <= 0
    assert status.net_saving == pytest.approx(0, abs=0.01)
