import json
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tests.cli.made_up import HOSTS, JOURNALS, ClaudeCode, Codex, GeminiCli, OpenCode, Pi, bodies
from turnfold.replay import entries, logs
from turnfold_core.conversation.body import Body
from turnfold_core.formats.request import Request
from turnfold_core.protocol import UserError

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=3,
)
actions = st.lists(st.sampled_from(["prompt", "answer", "calls", "result", "compact"]), max_size=20)


def played(host, script):
    log, called = host(), []
    log.prompt("Go.")
    log.reply("Going.")
    for n, action in enumerate(script):
        if action == "prompt":
            log.prompt(f"Prompt {n}.")
        elif action == "result":
            log.result(called.pop(0) if called else "stray", f"Result {n}.")
        elif action != "compact":
            calls = [f"a{n}", f"b{n}"] if action == "calls" else []
            log.reply(f"Reply {n}.", calls)
            called += calls
        elif host is Pi:
            log.add("compaction", summary="Summary.", firstKeptEntryId=f"e{n // 2}")
        elif host is Codex:
            log.add("compacted", message="Summary.")
        elif host is GeminiCli:
            log.entries.append({"$patch": {"removeIds": [f"e{m}" for m in range(n // 2)]}})
        elif host is OpenCode:
            request = log.add("user", [{"type": "compaction", "tail_start_id": f"e{n // 2}"}])
            log.reply("Summary.", summary=True, finish="stop", parentID=request)
        else:
            log.add("system", subtype="compact_boundary")
    return log


def places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield value, key
        if isinstance(member, dict | list):
            yield from places(member)


def read_or_refused(text):
    """Either is fine; any other exception fails the test."""
    with suppress(UserError):
        recordings = logs.recordings_in(entries.parse(text), Path("log"))
        return [body for recording in recordings for body in bodies(recording)]
    return []


@given(st.sampled_from(HOSTS), actions)
def test_every_request_pairs_calls_with_results_and_awaits_a_reply(host, script):
    recording = played(host, script).read()
    for call, body in zip(recording.calls, bodies(recording), strict=True):
        messages = Request.read(call.target.api, Body.of(body)).messages
        called = sorted(one for message in messages for one in message.calls)
        assert called == sorted(one for message in messages for one in message.answers)
        assert messages[-1].role.value != "assistant"
    assert all(one.timestamp < other.timestamp for one, other in pairwise(recording.calls))


@given(st.sampled_from(JOURNALS), st.data())
def test_a_log_cut_anywhere_gives_its_first_requests(host, data):
    text = host().turns(3, lines=1).text()
    found = read_or_refused(text[: data.draw(st.integers(0, len(text)))])
    assert found == read_or_refused(text)[: len(found)]


@given(st.sampled_from([*HOSTS, "body"]), actions, st.data())
def test_a_value_of_the_wrong_shape_gives_requests_or_a_reason(host, script, data):
    log = played(ClaudeCode if host == "body" else host, script)
    damaged = [bodies(log.read())[-1]] if host == "body" else log.entries
    for _ in range(data.draw(st.integers(1, 3))):
        container, key = data.draw(st.sampled_from(list(places(damaged))))
        container[key] = data.draw(values)
    for body in read_or_refused("\n".join(map(json.dumps, damaged))):
        assert body.get("messages") or body.get("input") or body.get("contents")
