"""What goes wrong between the sidecar and a compression model."""

import time
from email.utils import formatdate

import pytest
from pygls.exceptions import JsonRpcException

from tests.conformance.bench import CHAT, FORMATS, KEY, NOTE, text_of, until, write_json
from tests.providers import Failure, Provider, Reply

pytestmark = pytest.mark.asyncio(loop_scope="session")

BAD_REPLIES = {
    "error": Failure(400, "No."),
    "not JSON": Failure(200, b"<html>Sign in</html>"),
    "another shape": Failure(200, {"choices": 5, "content": 5, "output": 5, "candidates": 5}),
    "empty": Reply(" \n"),
    "only reasoning": Reply("", reasoning="Let me think."),
    "unclosed reasoning": Reply("<think>Let me"),
    "refused": Reply("No.", stop="refusal"),
    "made up": Reply("[Assistant tool calls]: bash\n\n[Tool result]: Amended."),
    "refused in words": Reply("I'm sorry, but I can't help with that."),
    "out of tokens": Reply(NOTE, stop="length"),
    "connection cut": Reply(NOTE, cut=1),
    "failed in band": Reply(NOTE, failed=True),
}


async def first_try(bench):
    """The request after one call for its one span has ended."""
    agent = bench.conversation()
    await bench.send(agent)
    await until(lambda: bench.warnings or bench.notices["entryAdded"])
    agent.step("bash", {"command": "ls"}, "ok")
    return await bench.send(agent)


@pytest.mark.parametrize("api", FORMATS)
@pytest.mark.parametrize("kind", BAD_REPLIES)
async def test_a_bad_reply_never_becomes_a_form(bench, api, kind):
    bench.configure(api)
    bench.provider.script(BAD_REPLIES[kind])
    assert not (await first_try(bench))["changed"]
    assert (len(bench.calls), len(bench.warnings), await bench.spans()) == (1, 1, [])


@pytest.mark.parametrize(
    "answer",
    [{"text": ""}, {"text": NOTE, "stopReason": "length"}, {"txt": NOTE}, None, "error"],
    ids=str,
)
async def test_a_bad_answer_from_the_host_never_becomes_a_form(bench, answer):
    def complete(call):
        if answer == "error":
            raise JsonRpcException("not logged in")
        return answer

    bench.sidecar.complete = complete
    bench.configure(model="host/small")
    assert not (await first_try(bench))["changed"]
    assert len(bench.warnings) == 1


@pytest.mark.parametrize("header", ["retry-after", "retry-after-ms", "a date"])
async def test_retry_after_is_waited_out(bench, header):
    due, times = time.time() + 0.3, []
    if header == "a date":
        due = int(due) + 1
    asked = {
        "retry-after": {header: "0.3"},
        "retry-after-ms": {header: "300", "retry-after": "9000"},
        "a date": {"retry-after": formatdate(due, usegmt=True)},
    }

    def respond(request):
        times.append(time.time())
        return Failure(429, headers=asked[header]) if len(times) == 1 else Reply(NOTE)

    bench.provider.respond = respond
    bench.configure()
    assert (await first_try(bench))["changed"]
    assert times[1] >= due and not bench.warnings


@pytest.mark.parametrize(
    ("failure", "calls"),
    [
        (Failure(429, headers={"retry-after": "0"}), 3),
        (Failure(429, headers={"retry-after": "3600"}), 1),
        (Failure(429, "insufficient_quota", {"retry-after": "0"}), 1),
        (Failure(503, headers={"retry-after": "0", "x-should-retry": "false"}), 1),
    ],
)
async def test_retries_end(bench, failure, calls):
    bench.provider.respond = lambda request: failure
    bench.configure()
    await first_try(bench)
    assert len(bench.calls) == calls


async def test_a_redirect_is_not_followed(bench):
    with Provider() as elsewhere:
        target = f"{elsewhere.url}/v1/chat/completions"
        bench.provider.script(Failure(307, headers={"location": target}))
        bench.configure()
        await first_try(bench)
    assert not elsewhere.requests
    assert "redirect" in bench.warnings[0]


async def test_a_hosted_model_is_reached_through_the_proxy(bench):
    bench.configure(entry={"baseUrl": "http://models.invalid/v1", "models": [{"id": "small"}]})
    assert (await first_try(bench))["changed"]
    (call,) = bench.proxy.requests
    assert call.headers["host"] == "models.invalid"


async def test_a_model_on_this_machine_is_not(bench):
    bench.configure()
    assert (await first_try(bench))["changed"]
    assert not bench.proxy.requests


async def test_no_cookie_ties_one_call_to_the_next(bench):
    bench.provider.headers["set-cookie"] = "visitor=1; Path=/"
    bench.configure()
    await first_try(bench)
    assert "cookie" not in bench.calls[0].headers


async def test_an_error_that_quotes_the_key_or_drives_a_terminal_is_made_harmless(bench):
    bench.provider.script(Failure(401, f"\x1b]0;owned\x07Wrong key {KEY}"))
    bench.configure()
    await first_try(bench)
    assert "Wrong key" in bench.warnings[0]
    assert KEY not in text_of(bench.notices) and bench.warnings[0].isprintable()


async def test_a_server_that_wants_the_newer_name_for_the_limit_gets_it(bench):
    bench.provider.script(Failure(400, "Use 'max_completion_tokens' instead."))
    bench.configure()
    assert (await first_try(bench))["changed"]
    assert bench.calls[1].body["max_completion_tokens"] == bench.calls[0].body["max_tokens"]
    assert "max_tokens" not in bench.calls[1].body


async def test_strikes_begin_again_once_a_lost_model_is_found(bench):
    bench.provider.respond = lambda request: Failure(500)
    bench.configure()
    agent = bench.conversation(1)
    for _ in range(5):
        await bench.next_turn(agent)
    assert len(bench.calls) == 3
    bench.provider.models, bench.provider.respond = [], lambda request: Reply(NOTE)
    bench.configure(spanCapTokens=400)  # any change has the model looked up again
    assert not (await bench.next_turn(agent))["changed"]
    bench.provider.models = ["small"]
    await bench.next_turn(agent)
    assert (await bench.next_turn(agent))["changed"]


async def test_a_hosts_model_on_the_conversations_server_keeps_to_its_own_slot(bench):
    asked, url = [], bench.provider.base_url(CHAT)
    bench.sidecar.complete = lambda call: asked.append(call) or {"text": NOTE}
    await bench.call("setHostModels", models=[{"id": "host/small", "baseUrl": url}])
    bench.configure(model="host/small")
    write_json(bench.project_file, {"reasoningZip": {"llamaCppSlots": {"enabled": True}}})
    main = await bench.send(bench.conversation(), baseUrl=url, provider="llama.cpp")
    await bench.status()
    assert main["body"]["id_slot"] == 0 and not asked  # it waits for the conversation's reply
    await bench.end_turn()
    assert [call["extraBody"]["id_slot"] for call in asked] == [1, 1]
    assert not bench.calls
