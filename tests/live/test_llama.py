"""Zip, slots and pre-fill on a real llama-server, judged by the timings that it reports.

With `-s`, the tests print the figures in docs/local-models.md.
"""

import asyncio
import re
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from tests.live import gguf_models
from tests.live.llama_process import GRAMMAR, ISOLATED, SAYS, LiveHost, get, llama_server, words
from tests.local_host import until, zip_on
from turnfold_core import protocol as c
from turnfold_core.llama.server import Server
from turnfold_core.llama.slot_scheduler import FLAGS_ADVICE
from turnfold_core.reasoning.zipper import TEMPLATE_DROPS

pytestmark = pytest.mark.llama

FLAGS = {"isolated": ISOLATED, "default": ()}
PRESERVE = {"chat_template_kwargs": {"preserve_thinking": True}}
FOLDING = {
    "model": "builtin",
    "strategy": "turns",
    "keepTurns": 1,
    "minSpanTokens": 300,
    "spanCapTokens": 60,
}
LONG_PROMPT = words(2000, seed=99)

both_toys = pytest.mark.parametrize("toy", gguf_models.ARCHITECTURES)
both_flags = pytest.mark.parametrize("flags", FLAGS)


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toys")
    for kind in gguf_models.ARCHITECTURES:
        gguf_models.write_toy(kind, folder / f"{kind}.gguf")
    return folder


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, program, tmp_path, toys):
    def start(*flags, toy="plain"):
        model = ("-m", toys / f"{toy}.gguf", *GRAMMAR) if toy else ()
        return stack.enter_context(llama_server(program("llama-server"), tmp_path, *model, *flags))

    return start


@pytest.fixture
def connect(stack, project):
    def start(url, settings, fields=None, **target):
        host = LiveHost(project, url, settings, fields, **target)
        stack.push_async_callback(host.engine.close)
        return host

    return start


def share(timings):
    return timings["prompt_n"] / (timings["prompt_n"] + timings["cache_n"])


def figures(*timings):
    return ", ".join(f"{t['prompt_n']} of {t['prompt_n'] + t['cache_n']}" for t in timings)


def probe(host):
    url, http = host.target["base_url"], host.engine._services.http
    return Server(http, url, host.agent.model, {})


async def calls_made(host):
    usage = (await host.engine.status(c.StatusParams(session_id="s"))).usage
    return {row.feature: row.calls for row in usage}


async def falls_asleep(url):
    await until(lambda: get(f"{url}/props").json()["is_sleeping"])


async def before_a_fold(host):
    """Two finished turns, of which the next request will fold the first."""
    host.past_turns(1, 3000)
    await host.chat(LONG_PROMPT, reasoning="")


@both_toys
@both_flags
@pytest.mark.parametrize("slots", [False, "auto"])
async def test_a_compactor_call_leaves_the_conversation_cached(serve, connect, toy, flags, slots):
    host = connect(serve(*FLAGS[flags], toy=toy), zip_on(slots))
    await host.chat(LONG_PROMPT)
    first, second, third = [await host.chat(f"And now {n}?") for n in range(3)]
    print(f"\n{toy}, {flags} flags, slots {slots}: {figures(first, second, third)}")

    assert await calls_made(host) == {"reasoningZip": 4}
    assert host.stored.message["reasoning_content"] == SAYS
    must_adapt = slots == "auto" and flags == "default"
    assert share(first) > 0.95 if must_adapt else share(first) < 0.05
    assert share(second) < 0.05
    assert share(third) < 0.05
    assert host.warnings == [FLAGS_ADVICE] * must_adapt
    assert host.sent.get("id_slot") == (0 if slots and not must_adapt else None)


@both_toys
async def test_auto_makes_no_compactor_call_with_one_slot(serve, connect, toy):
    host = connect(serve("--parallel", 1, "--cache-ram", 0, toy=toy), zip_on("auto"))
    await host.chat(LONG_PROMPT)
    follow_up = await host.chat("And now?")
    print(f"\n{toy}, one slot: {figures(follow_up)}")

    assert share(follow_up) < 0.05
    assert await calls_made(host) == {}
    assert not host.stored.changed
    assert ["--parallel 2" in warning for warning in host.warnings] == [True]


async def test_a_title_request_leaves_the_pinned_conversation_cached(serve, connect):
    host = connect(serve(*ISOLATED), zip_on("auto"))
    await host.chat(LONG_PROMPT)
    title = {"model": "mock", "messages": [{"role": "user", "content": words(900, seed=1)}]}
    await host.ask(None, body=title, kind="side")
    assert share(await host.chat("And now?")) < 0.05


@both_toys
@pytest.mark.parametrize(("flags", "slots"), [("default", False), ("isolated", "auto")])
async def test_prefill_cuts_the_request_after_a_fold_tenfold(serve, connect, toy, flags, slots):
    timings = {}
    for prefill in (False, True):
        settings = {"compress": FOLDING | {"prefill": prefill}, **zip_on(slots)}
        host = connect(serve(*FLAGS[flags], toy=toy), settings)
        host.agent.prompt(f"Pre-fill: {prefill:d}")  # so that the two share no stored view
        await before_a_fold(host)
        await host.end_turn()
        timings[prefill] = await host.chat("And now?", reasoning="")
        assert host.result.tokens.after < host.result.tokens.before
    print(f"\n{toy}, {flags} flags, without and with pre-fill: {figures(*timings.values())}")
    assert timings[True]["prompt_n"] * 10 <= timings[False]["prompt_n"]


@both_flags
async def test_a_request_that_interrupts_a_prefill_keeps_its_work(serve, connect, flags):
    url = serve(*FLAGS[flags], "-b", 256)
    host = connect(url, {"compress": FOLDING})
    host.past_turns(1, 3000)
    host.agent.prompt("Say a lot.")
    await host.request()
    host.agent.answer(words(12000, seed=5))
    await host.message_end(host.agent.history[-1])
    await host.end_turn(wait=False)
    await asyncio.to_thread(_wait_until_busy, url)
    await asyncio.sleep(0.2)
    timings = await host.chat("And now?", reasoning="")
    print(f"\n{flags} flags, pre-fill interrupted: {figures(timings)}")
    assert timings["cache_n"] >= 256


def _wait_until_busy(url):
    assert any(any(s["is_processing"] for s in get(f"{url}/slots").json()) for _ in range(5000))


@both_toys
async def test_a_trace_that_the_template_replays_is_prefilled(serve, connect, toy):
    host = connect(serve(toy=toy), zip_on(), PRESERVE)
    await host.chat(LONG_PROMPT, content=words(1000, seed=3))
    await host.end_turn()
    assert (await host.chat("And now?"))["prompt_n"] < 40
    status = await host.zip_status()
    assert status.prompt_tokens_saved == status.stored_tokens_saved > 0
    assert host.notes == []


async def test_a_template_that_drops_reasoning_saves_only_storage(serve, connect):
    host = connect(serve(), zip_on(mode="llama-only"))
    await host.chat("One")
    await host.chat("Two")
    status = await host.zip_status()
    assert (status.traces, status.prompt_tokens_saved) == (2, 0)
    assert status.stored_tokens_saved > 0
    assert host.notes == [TEMPLATE_DROPS]


@both_flags
async def test_doctor_reports_the_server_and_tests_its_cache_when_asked(serve, project, flags):
    url = serve(*FLAGS[flags])

    def doctor(*options):
        command = [sys.executable, "-m", "turnfold", "doctor", "--url", url, *options]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return " ".join(done.stdout.split())

    report = doctor()
    assert "16,384 tokens" in report
    assert f"{2 if flags == 'isolated' else 4} slots" in report
    assert "no prompt tokens" in report
    assert not any("id_task" in slot for slot in get(f"{url}/slots").json())

    shares = dict(re.findall(r"(\w+), a follow-up evaluated (\d+)%", doctor("--cache-test")))
    assert int(shares["unpinned"]) < 5
    assert int(shares["pinned"]) > 95 if flags == "default" else int(shares["pinned"]) < 5


async def test_a_keyed_server_is_probed_with_the_requests_key(serve, connect):
    url = serve(*ISOLATED, "--api-key", "dummy-key")
    headers = {"Authorization": "Bearer dummy-key"}
    host = connect(url, zip_on("auto", mode="llama-only"), headers=headers)
    await host.chat("One")
    assert (host.sent["id_slot"], host.stored.changed, host.warnings) == (0, True, [])
    without_key = await probe(host).inspect()
    assert (without_key.is_llama, without_key.trouble) == (True, "it needs an API key")


async def test_a_sleeping_server_is_left_asleep(serve, connect):
    url = serve(*ISOLATED, "--sleep-idle-seconds", 1)
    host = connect(url, {"compress": FOLDING, **zip_on("auto")})
    await before_a_fold(host)
    await falls_asleep(url)
    await host.end_turn()
    assert await probe(host).replays_reasoning() is None
    body = await host.request("And now?")
    assert host.result.tokens.after < host.result.tokens.before
    assert body["id_slot"] == 0
    assert get(f"{url}/props").json()["is_sleeping"]


async def test_the_cache_that_sleep_discards_is_not_blamed_on_pinning(serve, connect):
    url = serve(*ISOLATED, "--sleep-idle-seconds", 2)
    host = connect(url, zip_on("auto"))
    await host.chat(LONG_PROMPT)
    await falls_asleep(url)
    assert share(await host.chat("And now?")) == 1
    assert host.warnings == []


async def test_a_router_loads_no_model_for_a_probe_or_a_prefill(serve, connect, toys):
    url = serve("--models-dir", toys, *ISOLATED, *GRAMMAR, toy=None)

    def loaded():
        models = get(f"{url}/v1/models").json()["data"]
        return [model["id"] for model in models if model["status"]["value"] != "unloaded"]

    host = connect(url, {"compress": FOLDING, **zip_on("auto")}, model="hybrid")
    host.past_turns(1, 3000)
    assert "id_slot" not in await host.request(LONG_PROMPT)
    await host.end_turn()
    assert await probe(host).replays_reasoning() is None
    assert (await probe(host).inspect()).trouble == "the model is not loaded"
    assert loaded() == []

    await host.chat(None, reasoning="")
    await host.end_turn()
    timings = await host.chat("And now?")
    assert share(timings) < 0.05
    assert (host.sent["id_slot"], host.stored.changed) == (0, True)
    assert loaded() == ["hybrid"]


async def test_smollm2_writes_a_trace_and_a_form(serve, connect):
    """Mechanics only: the model is too small to judge quality by, and loops unless stopped."""
    one_line = ("--grammar", 'root ::= [a-z ]{20,40} "."')
    url = serve("-m", gguf_models.smol(), "--alias", "smol", *ISOLATED, *one_line, toy=None)
    settings = {
        "compress": {
            "model": "own/smol",
            "strategy": "turns",
            "keepTurns": 0,
            "minSpanTokens": 100,
            "prefill": False,
        },
        "providers": {"own": {"api": "openai-completions", "baseUrl": f"{url}/v1"}},
        **zip_on("auto", thresholds={"minChars": 100}, compactor={"timeoutMs": 200_000}),
    }
    host = connect(url, settings, {"max_tokens": 2}, model="smol")
    reasoning = "The user asks for the port. The staging database listens on port 6543. " * 2
    host.agent.prompt("Which port?")
    host.agent.step("read", {"path": "ports.ini"}, "staging_port = 6543\n" * 50)
    await host.chat(None, reasoning, content="It listens on port 6543.")
    assert 20 < len(host.stored.message["reasoning_content"]) <= 41
    await host.end_turn()
    await host.ask("Thanks.")
    assert await calls_made(host) == {"reasoningZip": 1, "compress": 1}
    assert host.result.tokens.after < host.result.tokens.before
    assert "Which port?" in host.sent["messages"][1]["content"]
    assert host.warnings == []
