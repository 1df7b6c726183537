"""Each of the planner's rules, with a fold that only that rule prevents and one that it allows."""

import pytest

from tests.providers import Agent, Reply, ToolCall
from tests.unit.folding.running import ANTHROPIC, change, read, source
from turnfold_core.cache.terms import CacheTerms
from turnfold_core.folding.planner import plan
from turnfold_core.folding.planner_inputs import Inputs
from turnfold_core.settings.schema import CompressSettings
from turnfold_core.view.view import View

PRICES = CacheTerms(read=0.1, write=1.25, seconds=300)
TOKENS_PER_LINE = 12


def text_of(tokens, topic):
    return source(topic, tokens // TOKENS_PER_LINE)


def conversation(*, before=0, old, behind=0, calls=0, files=1):
    """At a new prompt. Only `old` tokens of code can go; the user pasted the rest around them."""
    agent = Agent(ANTHROPIC, cache_markers=True)
    agent.prompt(f"Go.\n{text_of(before, 'before')}")
    agent.say(Reply("", calls=[ToolCall("read", {"path": f"{n}.py"}) for n in range(files)]))
    agent.result(text_of(old // files, "old"))
    change(agent, "elsewhere.py")
    agent.answer("Done.")
    if behind:
        agent.prompt(f"Mind this.\n{text_of(behind, 'behind')}")
        for n in range(calls):
            agent.step("bash", {"command": f"make {n}"}, "ok")
        agent.answer("Done.")
    agent.prompt("Next.")
    return read(ANTHROPIC, agent.body())


def planned(request, meters=(PRICES,), settings=None, **inputs):
    settings = CompressSettings(model="builtin", **(settings or {}))
    return plan(request, View(), Inputs(settings, meters, **inputs))


def test_even_a_free_fold_is_not_made_for_a_small_share_of_the_request():
    refused = planned(conversation(before=100_000, old=2000), is_warm=False)
    assert not refused.view.folds and "too little" in refused.reason
    assert planned(conversation(before=5000, old=2000), is_warm=False).view.folds


def test_even_a_free_fold_is_not_made_for_less_than_the_users_smallest_span():
    request = conversation(old=3000)
    assert not planned(request, settings={"min_span_tokens": 4000}, is_warm=False).view.folds
    assert planned(request, is_warm=False).view.folds


def test_a_fold_that_would_not_be_earned_back_is_not_made_although_little_is_at_stake():
    request = conversation(before=20_000, old=5000, behind=40_000, calls=100)
    cheap_reads = PRICES._replace(read=0.05, seconds=3600)
    refused = planned(request, (cheap_reads,))
    assert not refused.view.folds and "cost more" in refused.reason
    assert planned(request, (PRICES._replace(read=0.5),)).view.folds


def test_a_fold_that_would_probably_pay_waits_while_an_early_end_would_lose_much():
    refused = planned(conversation(old=40_000, behind=20_000, calls=3))
    assert not refused.view.folds and "ended soon" in refused.reason
    assert planned(conversation(old=40_000, behind=20_000, calls=60)).view.folds


def test_text_that_would_take_many_costly_rounds_to_read_again_stays():
    scattered = conversation(before=450_000, old=27_000, files=100)
    assert not planned(scattered, is_warm=False).view.folds
    assert planned(conversation(before=450_000, old=27_000), is_warm=False).view.folds


def test_after_a_net_loss_a_fold_is_made_only_when_it_is_free_or_for_room():
    request = conversation(old=40_000, behind=20_000, calls=60)
    refused = planned(request, has_net_loss=True)
    assert not refused.view.folds and "free" in refused.reason
    assert planned(request).view.folds
    assert planned(request, has_net_loss=True, is_warm=False).view.folds
    assert planned(request, has_net_loss=True, limit=50_000).view.folds


def test_on_a_subscription_a_fold_must_pay_by_its_meter_too_or_be_for_room():
    request = conversation(old=20_000, behind=30_000, calls=60)
    meters = PRICES._replace(seconds=3600), PRICES._replace(seconds=3600).on_claude_subscription()
    refused = planned(request, meters)
    assert not refused.view.folds and "subscription" in refused.reason
    assert planned(request, meters[:1]).view.folds
    assert planned(request, meters, is_warm=False).view.folds
    assert planned(request, meters, limit=45_000).view.folds


def test_a_fold_that_pays_by_the_meter_must_pay_at_the_apis_prices_too():
    """Past its limits, a subscription is billed at those."""
    request, dear_writes = (
        conversation(old=20_000, behind=20_000, calls=60),
        CacheTerms(0.01, 9, 3600),
    )
    assert not planned(request, (dear_writes, PRICES)).view.folds
    assert planned(request, (PRICES,)).view.folds


@pytest.mark.parametrize(("excess", "folds"), [(20_000, False), (2000, True)])
def test_escaping_the_long_request_rate_counts_as_a_saving(excess, folds):
    request = conversation(before=20_000, old=5000, behind=40_000, calls=100)
    terms = PRICES._replace(read=0.05, seconds=3600, long_factor=2)
    terms = terms._replace(long_from=request.tokens - excess)
    assert bool(planned(request, (terms,)).view.folds) == folds
