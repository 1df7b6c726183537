"""The readers of frames, messages and request bodies, against the standard library's JSON."""

import io
import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from turnfold.rpc.framing import LostFraming, begins, framed, read_frame
from turnfold.rpc.messages import BadFrame, MessageReader
from turnfold_core.conversation import body, jsontext
from turnfold_core.conversation.body import Body, BodyReader
from turnfold_core.formats import APIS
from turnfold_core.formats.base import Unreadable
from turnfold_core.formats.request import Request

texts = st.text(
    st.characters(exclude_categories=()) | st.sampled_from('"\\{}[],:\ud83d'), max_size=6
)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)


def trees(leaves, keys):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=8,
    )


values = trees(scalars | texts, texts)
styles = st.fixed_dictionaries(
    {
        "ensure_ascii": st.booleans(),
        "indent": st.sampled_from([None, 1, "\t"]),
        "separators": st.sampled_from([(",", ":"), (", ", ": "), (" ,\r\n", " : ")]),
    }
)


def written(value, **style):
    return json.dumps(value, **style).encode(errors="backslashreplace")


def canonical(data):
    return json.dumps(json.loads(data))


def frames_in(data):
    stream, frames = io.BufferedReader(io.BytesIO(data), 7), []
    while begins(stream):
        read_frame(stream, frames.append)
    return frames


HEADERS = [
    b"Content-Length: %d\r\n\r\n",
    b"content-length:%d\n\n",
    b"\r\nContent-Type: a; charset=utf-8\r\nCONTENT-LENGTH:  %d \r\nX-Trace:\r\n\r\n",
]


@given(st.lists(st.tuples(st.sampled_from(HEADERS), st.binary() | st.just(framed([b"{}"])))))
def test_frames_come_back_as_they_were_sent(frames):
    data = b"".join(header % len(content) + content for header, content in frames)
    assert frames_in(data) == [content for _, content in frames]


@given(st.lists(st.sampled_from([b"Content-Length:", b"\r\n", b"\n", b"2", b"-"]) | st.binary()))
def test_any_bytes_are_frames_or_lost_framing(pieces):
    data = b"".join(pieces)
    with suppress(LostFraming):
        assert all(frame in data for frame in frames_in(data) if isinstance(frame, bytes))


@pytest.mark.parametrize(
    "data",
    [
        b'{"jsonrpc": "2.0"}\n',
        b"Content-Type: a\r\n\r\n{}",
        b"Content-Length: -2\r\n\r\n{}",
        b"Content-Length: 2\r\nContent-Length: 1\r\n\r\n{}",
        b"Content-Length: 1\r\n\r\n{}Content-Length: 2\r\n\r\n{}",
        b"Content-Length: 3\r\n\r\n{}",
        b"Content-Length: 1000000000000\r\n\r\n",
        b"Content-Length: " + b"9" * 5000 + b"\r\n\r\n",
        b"X: y\r\n" * 5000 + b"Content-Length: 2\r\n\r\n{}",
    ],
    ids=lambda data: repr(data[:40]),
)
def test_framing_that_cannot_be_trusted_is_lost(data):
    with pytest.raises(LostFraming):
        frames_in(data)


@given(st.lists(values, min_size=1, max_size=4), st.data())
def test_a_reader_that_remembers_is_never_misled_by_what_it_read_before(pool, data):
    reader, known = MessageReader(), st.sampled_from([*pool, *({"a": value} for value in pool)])
    for _ in range(4):
        request = data.draw(
            st.dictionaries(st.sampled_from(["messages", "input", "é"]), st.lists(known) | known)
        )
        frame = written({"params": {"body": request, "x": pool}, "id": 1}, **data.draw(styles))
        assert canonical(jsontext.encode(reader.read(frame))) == canonical(frame)


@given(values, styles, st.integers(0, 999), st.integers(0, 2), st.binary(max_size=2))
@example("é", {"ensure_ascii": False}, 38, 1, b"")
def test_a_damaged_frame_is_refused_exactly_when_it_is_not_json(value, style, at, cut, noise):
    reader = MessageReader()
    whole = written({"params": {"body": {"input": [{"a": value}, {"b": value}, value]}}}, **style)
    reader.read(whole)
    at %= len(whole)
    frame = whole[:at] + noise + whole[at + cut :]
    try:
        expected = canonical(frame.decode())
    except ValueError:
        with pytest.raises(BadFrame):
            reader.read(frame)
    else:
        assert canonical(jsontext.encode(reader.read(frame))) == expected


@pytest.mark.parametrize("spelling", ["1.10", "1e400", "-0.0", "9" * 5000, '"\\ud83d"'], ids=len)
def test_a_value_keeps_its_spelling_even_through_an_edit(spelling):
    data = f'{{"n":{spelling},"messages":[{{"n":{spelling}}}]}}'.encode()
    read = BodyReader().read(data)
    assert jsontext.encode(read) == jsontext.encode(read.value()) == data


@pytest.mark.parametrize("constant", [b"NaN", b"-Infinity"])
def test_what_only_python_takes_for_json_is_refused(constant):
    with pytest.raises(BadFrame, match="not JSON"):
        MessageReader().read(b'{"params":{"body":{"n":%s}}}' % constant)


@pytest.mark.parametrize("opening", ['{"params":{"body":{"input":[', '{"a":{"b":{"c":['])
def test_the_nesting_limit_is_the_same_everywhere(opening):
    def nested(depth):
        return (opening + "[" * (depth - 4) + "]" * (depth - 4) + "]}}}").encode()

    assert jsontext.encode(MessageReader().read(nested(256))) == nested(256)
    with pytest.raises(BadFrame, match="256 levels"):
        MessageReader().read(nested(257))


def test_a_reader_shares_what_it_knows_and_forgets_what_is_old(monkeypatch):
    monkeypatch.setattr(body, "_SLACK_BYTES", 1000)
    reader = BodyReader()

    def item(text):
        return reader.read(written({"input": [{"text": text}]})).members["input"].items[0]

    first = item("first")
    assert item("first") is first
    for n in range(300):
        item(f"other {n}")
    assert item("first") is not first


VOCABULARY = """
    role content type text parts id call_id tool_call_id tool_use_id tool_calls function name
    arguments input output summary source image_url functionCall functionResponse response args
    inlineData thought thinking signature cache_control ttl user assistant model tool system message
    tool_use tool_result image reasoning function_call function_call_output compaction
"""
WORDS = st.sampled_from(VOCABULARY.split())
near_misses = trees(scalars | WORDS, WORDS)
blocks = st.builds(
    lambda kind, rest: {**rest, "type": kind},
    WORDS,
    st.dictionaries(WORDS, near_misses, max_size=3),
)
messages = blocks | st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "model", "tool", "system"])},
    optional=dict.fromkeys(
        ["content", "parts", "tool_calls"], st.lists(blocks, max_size=2) | WORDS
    ),
)


@given(st.lists(messages | near_misses, max_size=4), near_misses)
def test_anything_like_a_request_is_read_and_written_back_or_called_unreadable(history, fixed):
    for api in APIS.values():
        value = {api.history_field: history, **dict.fromkeys(api.fixed_fields, fixed)}
        with suppress(Unreadable):
            request = Request.read(api, Body.of(value))
            assert request.to_body().value() == value
            assert request.tokens >= sum(request.size(turn) for turn in request.turns)
            assert len(request.markers) >= len(request.fixed_markers)


def test_conversations_that_take_turns_are_not_read_again(monkeypatch):
    monkeypatch.setattr(body, "_SLACK_BYTES", 0)
    reader = BodyReader()

    def oldest(name, length):
        history = [{"text": f"{name} {n}"} for n in range(length)]
        return reader.read(written({"input": history})).members["input"].items[0]

    first = {name: oldest(name, 10) for name in range(50)}
    assert all(oldest(name, n) is first[name] for n in range(11, 30) for name in first)


@pytest.mark.parametrize("window", range(1, 40))
def test_a_value_is_read_whole_wherever_the_scanners_window_ends(monkeypatch, window):
    monkeypatch.setattr(jsontext, "_FIRST_WINDOW", window)
    data = '{"a":12.5e+10,"input":[1234567,"é\\u00e9",{"b":[true,null]},-0.25],"z":1E5}'.encode()
    assert jsontext.encode(BodyReader().read(data)) == data
