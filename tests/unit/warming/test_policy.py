from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnfold_core.cache.terms import CacheTerms
from turnfold_core.protocol import Usage
from turnfold_core.warming.policy import Allowance, Stakes, keep_alives_for

FIVE_MINUTES = CacheTerms(read=0.05, write=1.25, seconds=300)
USUAL = Stakes(FIVE_MINUTES, cached=100_000, uncached=0, awaits_tool=False)


def count(past=(), allowance=inf, **changes):
    return keep_alives_for(USUAL._replace(**changes), Allowance(allowance), past)


def test_a_keep_alive_goes_out_just_before_the_expiry():
    assert USUAL.interval == 270
    assert USUAL._replace(terms=FIVE_MINUTES._replace(seconds=3600)).interval == 3480


def test_dearer_reads_and_a_large_uncached_tail_are_worth_fewer():
    assert count() > count(terms=FIVE_MINUTES._replace(read=0.1)) > 0
    assert count(terms=FIVE_MINUTES._replace(read=0.5)) == count(uncached=50_000) == 0


def test_a_small_cache_is_worth_none():
    assert count(cached=9000) == 0 < count(cached=11_000)


def test_an_open_tool_call_is_worth_more():
    assert count(awaits_tool=True) > count()


@pytest.mark.parametrize(
    ("past", "expected"), [([inf] * 100, 0), ([400] * 50 + [inf] * 50, 1), ([3000] * 100, 11)]
)
def test_the_users_own_pauses_outweigh_the_usual_ones(past, expected):
    assert count(past) == expected


@given(
    st.floats(0.001, 1), st.lists(st.floats(270, 10**5), max_size=30), st.floats(-(10**5), 10**6)
)
def test_a_pause_costs_at_most_half_of_its_miss_and_what_the_session_allows(read, past, allowance):
    found = count(past, allowance, terms=FIVE_MINUTES._replace(read=read))
    assert found <= 12
    assert found * read * 100_000 <= min((1.25 - read) * 50_000, max(0, allowance)) + 1e-6


def test_the_allowance_is_a_share_of_the_bill_and_grows_with_wins():
    allowance, hit = Allowance(), Usage(cache_read_tokens=100_000)
    allowance.add_request(FIVE_MINUTES, Usage(cache_write_tokens=100_000), was_kept_warm=False)
    assert allowance.amount == pytest.approx(0.08 * 125_000)
    for _ in range(2):
        allowance.add_keep_alive(FIVE_MINUTES, hit)
    assert keep_alives_for(USUAL, allowance, ()) == 0
    allowance.add_request(FIVE_MINUTES, hit, was_kept_warm=True)
    assert keep_alives_for(USUAL, allowance, ()) == count()
