"""Prices and cache rules, by the model behind a name."""

import pytest

from tests.providers import Agent
from tests.unit.folding.running import ANTHROPIC, CHAT, read, source
from turnfold_core.cache.contents import CacheContents
from turnfold_core.formats import APIS
from turnfold_core.formats.profile import profile_of
from turnfold_core.models import catalog
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.protocol import Usage


def endpoint_of(api, model, provider=""):
    prices = catalog.look_up(model, provider or None).prices
    return Endpoint(APIS[api], model, provider, prices=prices)


def terms_of(api, model, provider="", **options):
    agent = Agent(api, model, **options)
    agent.prompt("Hello.")
    return endpoint_of(api, model, provider).cache_terms(read(api, agent.body()))


@pytest.mark.parametrize(
    ("name", "behind"),
    [
        ("openai/gpt-5.6", "gpt-5.6"),
        ("openrouter/openai/gpt-5.6:nitro", "gpt-5.6"),
        ("us.anthropic.claude-opus-5-6", "claude-opus-5-6"),
        ("bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5-20251001"),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5"),
        ("claude-opus-5-6[1m]", "claude-opus-5-6"),
    ],
)
def test_a_gateway_or_a_cloud_hides_no_model(name, behind):
    assert profile_of(name) == profile_of(behind)
    assert catalog.look_up(name, "my-gateway").prices


def test_a_gateway_keeps_the_cache_rules_of_the_model_behind_it():
    through_gateway = terms_of(CHAT, "openai/gpt-5.6", "openrouter")
    assert through_gateway == terms_of(CHAT, "gpt-5.6")
    assert through_gateway[1:4] == (1.25, 1800, True)


def test_a_regional_bedrock_name_has_bedrocks_price():
    regional = catalog.look_up("us.anthropic.claude-opus-5-6", None).prices
    assert regional.input == pytest.approx(
        1.1 * catalog.look_up("claude-opus-5-6", None).prices.input
    )


@pytest.mark.parametrize("api", [CHAT, ANTHROPIC])
def test_deepseeks_cache_lasts_for_hours_whatever_is_marked(api):
    terms = terms_of(api, "deepseek-chat", cache_markers=api == ANTHROPIC)
    assert terms.is_warm(0, 3 * 3600)
    assert (terms.write, terms.reads_only_markers) == (1, False)


def test_writes_of_two_lifetimes_in_one_usage_have_their_own_prices():
    split = {"ephemeral_5m_input_tokens": 10_000, "ephemeral_1h_input_tokens": 90_000}
    reported = {"cache_creation_input_tokens": 100_000, "cache_creation": split}
    tariff = endpoint_of(ANTHROPIC, "claude-sonnet-4-5").tariff
    assert tariff.cost(APIS[ANTHROPIC].usage(reported), lifetime=300) == pytest.approx(0.5775)


def test_a_long_call_of_our_own_pays_the_long_rate():
    endpoint = endpoint_of(CHAT, "gpt-5.6")
    short, long = (endpoint.priced(Usage(input_tokens=n)).cost for n in (100_000, 300_000))
    assert long == pytest.approx(2 * 3 * short)


@pytest.mark.parametrize(("api", "keeps_first_step"), [(CHAT, True), (ANTHROPIC, False)])
def test_an_edit_leaves_readable_only_what_the_provider_wrote(api, keeps_first_step):
    def request(second):
        agent = Agent(
            api, "deepseek-chat" if api == CHAT else "claude-opus-5-6", cache_markers=True
        )
        agent.prompt("Look around.")
        for text in (source("first"), second, source("third")):
            agent.step("read", {"path": "a.py"}, text)
        return read(api, agent.body()), terms_of(api, agent.model, cache_markers=True)

    (whole, terms), (edited, _) = request(source("second")), request("Left out.")
    held = CacheContents().after(whole)
    assert held.use(whole, terms) == (whole.tokens, 0)
    assert (held.use(edited, terms).read > whole.tokens / 4) == keeps_first_step
    assert CacheContents().use(whole, terms) == (0, whole.tokens)


def test_a_twelve_hour_write_and_a_long_request_cost_more():
    agent = Agent(CHAT, "gpt-5.6")
    agent.prompt("Hello.")
    body = agent.body() | {"prompt_cache_options": {"ttl": "12h"}}
    terms = endpoint_of(CHAT, agent.model).cache_terms(read(CHAT, body))
    assert (terms.write, terms.seconds) == (2.5, 43_200)
    assert (terms.scale(271_000), terms.scale(272_001)) == (1, 2)
