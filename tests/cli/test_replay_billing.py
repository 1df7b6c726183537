import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnfold.replay.billing import Effect, folded
from turnfold.replay.logs.formats import ANTHROPIC, RESPONSES, cache_marker
from turnfold.replay.recording import Billed, LoggedTarget

CLAUDE = LoggedTarget(ANTHROPIC, marker=cache_marker(for_an_hour=True))
GPT = LoggedTarget(RESPONSES)
PREFIX = 1000

counts = st.just(0) | st.integers(0, 5000)
usages = st.builds(Billed, counts, counts, counts, counts, counts)
routes = st.sampled_from([CLAUDE, GPT])


@given(usages, routes)
def test_a_call_that_was_not_folded_costs_what_it_did(recorded, target):
    assert folded(recorded, Effect(), PREFIX, target) == recorded


@given(usages, routes, st.floats(0, 1), st.floats(0, 2))
def test_folding_never_reads_more_than_the_log_did(recorded, target, share, broken):
    removed = int(share * max(0, recorded.input - PREFIX))
    usage = folded(recorded, Effect(removed, broken), PREFIX, target)
    assert (usage.input, usage.output) == (recorded.input - removed, recorded.output)
    assert min(usage) >= 0 and usage.read <= recorded.read


@pytest.mark.parametrize(
    ("target", "recorded", "broken", "expected"),
    [
        (GPT, Billed(100, 9900), 0, Billed(100, 5900)),
        (GPT, Billed(9000, 1000), 0, Billed(5000, 1000)),
        (GPT, Billed(100, 9900), 0.5, Billed(2500, 3500)),
        (CLAUDE, Billed(3, 9897, 100), 1, Billed(3, 1000, 4997)),
        (CLAUDE, Billed(3, 9997), 1, Billed(3, 1000, written_for_an_hour=4997)),
    ],
    ids=["hit", "only the prefix hit", "new edit", "five-minute writes", "the marker's lifetime"],
)
def test_what_a_fold_of_4000_tokens_changes(target, recorded, broken, expected):
    assert folded(recorded, Effect(4000, broken), PREFIX, target) == expected
