"""The scenarios that every client library passes. Each also checks that no child is left."""

import gzip
import json
import os
import signal
import socket
import threading
import time

import httpx
import psutil
import pytest

from clients.drivers import LANGUAGES, build
from tests.live.client_drivers import Driver, eventually, is_running
from tests.providers import Agent, Failure, Reply, ToolCall

pytestmark = pytest.mark.clients

CHAT = "/v1/chat/completions"
# Odd spacing and numbers, which a client that parsed and rewrote the body would lose.
ORIGINAL = b'{"model": "mock",  "top_p": 1.00, "messages": [{"role": "user", "content": "hi"}]}'
STREAMED = ORIGINAL.replace(b'"top_p"', b'"stream": true, "top_p"')
SHORT_DEADLINE = 1500
BUILTIN = {"settings": {"compress": {"strategy": "turns", "model": "builtin"}}}


@pytest.fixture(scope="session", params=LANGUAGES)
def library(request, program, tmp_path_factory):
    program(LANGUAGES[request.param])
    return build(request.param, tmp_path_factory.mktemp("driver"))


@pytest.fixture
def start(library, project, tmp_path):
    drivers = []

    def start(*roles, **config):
        config = {"root": str(project), "timeoutMs": 60_000, **config}
        drivers.append(Driver(library, tmp_path, roles, **config))
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.close()


def sent_as(provider):
    return [request.headers.get("x-sent-as", "original") for request in provider.requests]


def reports(driver, count=1):
    return eventually(lambda: len(found := driver.params("onResponse")) >= count and found)


def assert_failed_open(driver, provider, body=ORIGINAL):
    assert driver.fetch(provider.url + CHAT, body).status == 200
    assert [request.raw for request in provider.requests] == [body]
    assert eventually(lambda: driver.notices("window/showMessage"))


def work(agent, driver, provider, turns):
    """Live turns, each with signed thinking and a large tool result."""

    def ask(reply):
        provider.script(reply)
        version = {"anthropic-version": "2023-06-01"}
        fetched = driver.fetch(provider.url + "/v1/messages", agent.body(), version)
        agent.accept(httpx.Response(fetched.status, json=json.loads(fetched.text)))

    for turn in turns:
        agent.prompt(f"Prompt {turn}")
        ask(Reply("", "I will read it", [ToolCall("read", {"path": f"f{turn}.py"})]))
        agent.result(f"line of file {turn}\n" * 900)
        ask(Reply(f"Answer {turn}", "That is all"))
        driver.call("onTurnEnd", {"sessionId": "s", "wait": True})


def test_lifecycle(start, project):
    driver = start("fold", options={"recall": "recall"})
    driver.call("test/send", {"method": "test/unknown", "params": {}})
    driver.close()

    methods = [message["method"] for message in driver.received]
    assert methods == ["spawn", "initialize", "initialized", "test/send", "shutdown", "exit"]
    (initialize,) = driver.params("initialize")
    assert initialize["processId"] == driver.process.pid
    assert initialize["rootUri"] == project.as_uri()
    assert initialize["initializationOptions"] == {"recall": "recall", "complete": True}


def test_answers_find_their_calls_in_any_order(start):
    driver = start("fold")
    calls = {n: driver.send(op="call", method="test/swap", params={"n": n}) for n in ("é", "😀")}
    assert {n: driver.line(call, "result")["result"]["n"] for n, call in calls.items()} == {
        "é": "é",
        "😀": "😀",
    }


def test_an_error_reaches_a_plain_call_with_its_code(start):
    answer = start("error").call("transformRequest", {})
    assert answer["code"] == -32603
    assert "it broke" in answer["error"]


def test_notifications_and_complete(start):
    driver = start("fold")
    entry = {"sessionId": "s", "entry": {"type": "compress-span", "id": "a", "data": {"body": {}}}}
    driver.call("test/send", {"method": "entryAdded", "params": entry})
    driver.call(
        "test/send", {"method": "window/showMessage", "params": {"type": 2, "message": "!"}}
    )
    for model in ("host/good", "host/broken"):
        call = {"model": model, "system": "", "prompt": "hi", "maxTokens": 9}
        driver.call("test/send", {"id": model, "method": "complete", "params": call})

    eventually(lambda: sum("method" not in message for message in driver.received) == 2)
    answers = {message["id"]: message for message in driver.received if "method" not in message}
    assert answers["host/good"]["result"]["text"] == "echo: hi"
    assert "no login" in answers["host/broken"]["error"]["message"]
    assert driver.notices("entryAdded") == [entry]
    assert driver.notices("window/showMessage")[0]["message"] == "!"


def test_the_rewritten_request_is_sent_and_its_reply_reported(start, provider):
    driver = start("fold")
    provider.script(Reply("héllo 😀"))
    fetched = driver.fetch(provider.url + CHAT, ORIGINAL, {"authorization": "Bearer dummy"})

    (asked,) = driver.params("transformRequest")
    assert (asked["sessionId"], asked["body"]) == ("s", json.loads(ORIGINAL))
    assert asked["headers"]["authorization"] == "Bearer dummy"
    (request,) = provider.requests
    assert request.body["messages"] == [{"role": "user", "content": "folded ✂"}]
    assert request.headers["x-sent-as"] == "folded"
    assert request.headers["authorization"] == "Bearer dummy"
    assert "héllo 😀" in fetched.text
    (report,) = reports(driver)
    assert (report["requestId"], report["status"], report["reply"]) == ("folded", 200, fetched.text)


def test_an_unchanged_request_keeps_its_bytes(start, provider):
    start("unchanged").fetch(provider.url + CHAT, ORIGINAL)
    assert provider.requests[0].raw == ORIGINAL
    assert sent_as(provider) == ["folded"]  # headers apply all the same


def test_the_order_of_a_results_fields_does_not_matter(start, provider):
    start("reordered").fetch(provider.url + CHAT, ORIGINAL)
    body = provider.requests[0].body
    assert (body["seed"], body["stop"]) == (2**63 + 1, ['}"', "\\"])


def test_the_sidecar_is_asked_once_about_a_url_and_never_sees_its_query(start, provider):
    driver, url = start("fold"), provider.url + "/v9/new-format"
    for _ in range(2):
        driver.fetch(url + "?key=secret", ORIGINAL)
    assert driver.params("recogniseUrl") == [{"url": url}]
    assert [asked["url"] for asked in driver.params("transformRequest")] == [url] * 2
    assert (sent_as(provider), provider.requests[0].query) == (["folded"] * 2, {"key": "secret"})


def test_a_new_sidecar_is_told_the_hosts_models(start, provider):
    driver, models = start("crash", "fold"), {"models": [{"id": "host/good"}]}
    driver.call("setHostModels", models)
    driver.fetch(provider.url + CHAT, ORIGINAL)
    second = [m for m in driver.received if m["pid"] == driver.sidecars[1]]
    assert [m["method"] for m in second[3:5]] == ["setHostModels", "transformRequest"]
    assert second[3]["params"] == models


def test_other_requests_pass_through(start, provider):
    driver = start("fold")
    assert "mock" in driver.fetch(provider.url + "/v1/models").text
    for path in ("/v1/embeddings", "/v1/messages/count_tokens", "/v1/threads/t/messages"):
        driver.fetch(provider.url + path, ORIGINAL)
    driver.fetch(provider.url + "/v1/responses")
    driver.close()
    assert [request.raw for request in provider.requests] == [b"", *[ORIGINAL] * 3, b""]
    assert driver.params("transformRequest") == driver.params("onResponse") == []


def test_a_stream_passes_through_as_it_arrives(start, provider):
    driver = start("unchanged")
    provider.script(Reply("naïve 😀 text", hold=(release := threading.Event()), chunk_bytes=3))
    fetch = driver.begin(provider.url + CHAT, STREAMED)
    driver.line(fetch, "chunk")
    assert driver.params("onResponse") == []

    release.set()
    fetched = driver.finish(fetch)
    assert fetched.text.endswith("data: [DONE]\n\n")
    assert "😀" in reports(driver)[0]["reply"]
    assert reports(driver)[0]["reply"] == fetched.text


def test_an_abandoned_stream_is_closed_and_reported(start, provider):
    driver = start("unchanged")
    provider.script(Reply(hold=threading.Event()))
    driver.fetch(provider.url + CHAT, STREAMED, abandon=True)
    eventually(lambda: provider.requests[0].disconnected)
    assert reports(driver)[0]["requestId"] == "folded"


def test_a_broken_stream_is_an_error_and_is_reported(start, provider):
    driver = start("unchanged")
    provider.script(Reply(cut=2))
    assert driver.fetch(provider.url + CHAT, STREAMED).error
    assert [(r["requestId"], r["status"]) for r in reports(driver)] == [("folded", 0)]


def test_a_compressed_reply_is_reported_as_text(start, provider):
    driver = start("fold")
    provider.script(Failure(200, gzip.compress(b'{"id": 1}'), {"content-encoding": "gzip"}))
    fetched = driver.fetch(provider.url + CHAT, ORIGINAL, {"accept-encoding": "gzip"})
    assert fetched.text == reports(driver)[0]["reply"] == '{"id": 1}'


def test_a_failed_connection_is_reported(start):
    driver = start("fold")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert driver.fetch(f"http://127.0.0.1:{unheard.getsockname()[1]}{CHAT}", ORIGINAL).error
    assert [(r["requestId"], r["status"]) for r in reports(driver)] == [("folded", 0)]


@pytest.mark.parametrize("status", [400, 413, 429])
def test_a_refusal_without_a_retry_reaches_the_caller(start, provider, status):
    driver = start("fold")
    provider.script(Failure(status, "no way", {"retry-after": "7"}))
    fetched = driver.fetch(provider.url + CHAT, ORIGINAL)
    assert (fetched.status, fetched.headers["retry-after"]) == (status, "7")
    assert "no way" in fetched.text
    driver.close()
    assert [(r["status"], r["error"]) for r in reports(driver)] == [(status, fetched.text)]


@pytest.mark.parametrize(("first", "second"), [(400, 200), (400, 400), (413, 200), (413, 413)])
def test_a_retry_is_sent_once(start, provider, first, second):
    driver = start("retry")
    provider.script(
        Failure(first, "first"), Reply("second") if second == 200 else Failure(second, "second")
    )
    fetched = driver.fetch(provider.url + CHAT, ORIGINAL)
    assert (fetched.status, "second" in fetched.text) == (second, True)
    assert sent_as(provider) == ["folded", "mended"]
    assert provider.requests[1].body["messages"][0]["content"] == "mended ✂"
    outcomes = [(report["requestId"], report["status"]) for report in reports(driver, 2)]
    assert outcomes == [("folded", first), ("mended", second)]


def test_a_first_error_that_stands_is_given_in_place_of_the_retrys(start, provider):
    driver = start("retry")
    provider.script(Failure(413, "first"), Failure(422, "second"))
    fetched = driver.fetch(provider.url + CHAT, ORIGINAL)
    assert (fetched.status, "first" in fetched.text) == (413, True)
    outcomes = [(report["requestId"], report["status"]) for report in reports(driver, 2)]
    assert outcomes == [("folded", 413), ("mended", 422)]


def test_the_query_of_a_request_that_is_signed_for_aws_reaches_the_sidecar(start, provider):
    driver, url = start("fold"), f"{provider.url}{CHAT}?beta=true"
    driver.fetch(url, ORIGINAL, {"authorization": "AWS4-HMAC-SHA256 dummy"})
    assert [params["url"] for params in driver.params("transformRequest")] == [url]


def test_a_report_is_not_waited_for_and_precedes_the_next_request(start, provider):
    driver = start("slow-on-response", timeoutMs=600_000)
    for _ in range(2):
        assert driver.fetch(provider.url + CHAT, ORIGINAL).status == 200
    reports(driver, 2)
    assert [m["method"] for m in driver.received[4:]] == ["transformRequest", "onResponse"] * 2


@pytest.mark.parametrize("fault", ["crash", "garbage"])
def test_a_lost_sidecar_is_restarted_once(start, provider, fault):
    driver = start(fault, "fold")
    assert driver.fetch(provider.url + CHAT, ORIGINAL).status == 200
    assert sent_as(provider) == ["folded"]
    assert len(driver.sidecars) == 2


def test_a_sidecar_killed_between_requests_is_replaced(start, provider):
    driver = start("fold")
    for _ in range(3):
        driver.fetch(provider.url + CHAT, ORIGINAL)
        os.kill(driver.sidecars[-1], signal.SIGKILL)
    assert sent_as(provider) == ["folded"] * 3


def test_two_crashes_fail_open_and_the_next_request_tries_again(start, provider):
    driver = start("crash", "crash", "fold")
    assert_failed_open(driver, provider)
    assert len(driver.sidecars) == 2
    driver.fetch(provider.url + CHAT, ORIGINAL)
    assert sent_as(provider) == ["original", "folded"]


@pytest.mark.parametrize("fault", ["mute", "deaf", "hang"])
def test_two_missed_deadlines_fail_open_and_the_next_request_does_not_wait(start, provider, fault):
    driver = start(fault, timeoutMs=SHORT_DEADLINE)
    # More than a pipe holds, so that the write to a deaf sidecar blocks.
    assert_failed_open(driver, provider, ORIGINAL.replace(b"hi", b"hi" * 200_000))
    eventually(lambda: not any(map(is_running, driver.sidecars)))
    tried = driver.sidecars
    assert driver.fetch(provider.url + CHAT, ORIGINAL).status == 200
    assert driver.sidecars == tried


@pytest.mark.parametrize("fault", ["error", "unreadable"])
def test_an_error_fails_open_without_a_restart(start, provider, fault):
    driver = start(fault, timeoutMs=600_000)
    assert_failed_open(driver, provider)
    driver.fetch(provider.url + CHAT, ORIGINAL)
    assert len(driver.sidecars) == len(driver.notices("window/showMessage")) == 1


def test_a_missing_program_fails_open(start, provider, tmp_path):
    driver = start(command=[str(tmp_path / "missing")])
    assert_failed_open(driver, provider)
    assert driver.call("status", {})["error"]


def test_an_oversize_body_never_reaches_the_sidecar(start, provider):
    driver = start("fold")
    provider.routes["POST", CHAT] = lambda request: {}
    assert_failed_open(driver, provider, ORIGINAL.replace(b"hi", b"x" * (128 << 20)))
    provider.requests.clear()
    assert driver.params("transformRequest") == []


@pytest.mark.parametrize(
    ("faults", "refused"), [(["crash", "crash"], "original"), (["crash-on-response"], "folded")]
)
def test_a_new_sidecar_repairs_a_request_that_it_never_saw(start, provider, faults, refused):
    driver = start(*faults, "retry")
    provider.script(Failure(400, "stale"))
    assert driver.fetch(provider.url + CHAT, ORIGINAL).status == 200
    assert sent_as(provider) == [refused, "mended"]
    report = [report for report in driver.params("onResponse") if report["status"] == 400][-1]
    assert (report["sessionId"], report["url"]) == ("s", provider.url + CHAT)
    assert report["body"] == json.loads(ORIGINAL)
    assert "stale" in report["error"]


def test_a_sidecar_that_will_not_exit_is_killed(start, provider):
    driver = start("stubborn")
    driver.fetch(provider.url + CHAT, ORIGINAL)
    driver.close()
    assert not is_running(driver.sidecars[0])


def test_a_real_session_survives_a_killed_sidecar_where_thinking_is_bound(start, provider):
    provider.bind_thinking = True
    driver = start("real", "crash", "crash", "real", options=BUILTIN)
    agent = Agent("anthropic-messages", "claude-unknown")
    work(agent, driver, provider, range(5))
    folded = provider.model_requests[-1].raw.decode()
    assert folded.count("line of file 0") < 100
    assert all(f"Prompt {turn}" in folded for turn in range(5))
    assert driver.notices("entryAdded")
    assert driver.notices("statusChanged")[-1]["compress"]["model"] == "builtin"
    assert provider.refusals == []

    os.kill(driver.sidecars[0], signal.SIGKILL)
    eventually(lambda: not psutil.pid_exists(driver.sidecars[0]))
    time.sleep(0.5)  # for the library to notice, so that the next request meets both crashes
    work(agent, driver, provider, [5])
    assert len(provider.refusals) == 1
    assert "bound to a different conversation" in provider.refusals[0]


def test_a_real_sidecar_leaves_odd_bodies_whole_and_exits_with_its_host(start, provider):
    driver = start("real", options=BUILTIN)
    provider.routes["POST", CHAT] = lambda request: {}
    bodies = [
        ORIGINAL.replace(b'"hi"', b"[" * 300 + b"]" * 300),
        ORIGINAL.replace(b'"hi"', b'"\\ud83d", "n": 1' + b"0" * 5000),
        ORIGINAL[:-9],
        b"[]",
        b"",
    ]
    assert [driver.fetch(provider.url + CHAT, body).status for body in bodies] == [200] * 5
    assert [request.raw for request in provider.model_requests] == bodies
    assert len(driver.sidecars) == 1

    driver.kill()
    eventually(lambda: not is_running(driver.sidecars[0]))
