"""Hosts that misbehave get the standard error or a prompt exit, never a hang or an orphan."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.conformance.bench import CHAT, conversation
from tests.sidecar import COMMAND
from turnfold.conformance.peer import StdioPeer
from turnfold.rpc.framing import FRAME_LIMIT, framed

PATIENCE = 60


def frame(method, params=None, **members):
    message = {"jsonrpc": "2.0", "method": method, "params": params, **members}
    return framed([json.dumps(message).encode()])


def hurried(patch=""):
    """The server, with its watchdog's seconds made a tenth as long."""
    script = (
        f"from turnfold.rpc import server\nserver._CHECK_SECONDS = 0.1\n{patch}\nserver.serve()"
    )
    return [sys.executable, "-c", script]


INITIALIZE = frame("initialize", {}, id=0)


@pytest.fixture
async def start():
    peers = []

    async def start(command=COMMAND):
        peers.append(peer := StdioPeer())
        await peer.start(command, os.environ)
        return peer

    yield start
    for peer in peers:
        await peer.stop()


@pytest.fixture
def popen():
    """For a host that does not read."""
    started = []

    def popen(command=COMMAND, **pipes):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **pipes}
        started.append(subprocess.Popen(command, **pipes))
        return started[-1]

    yield popen
    for process in started:
        with suppress(BrokenPipeError), process:
            process.kill()


async def soon(awaitable):
    return await asyncio.wait_for(awaitable, PATIENCE)


async def test_requests_piped_in_at_once_are_all_answered_before_the_exit(start):
    peer = await start()
    peer.write(INITIALIZE + b"".join(frame("status", id=n) for n in range(1, 20)))
    peer.close()
    assert all(["result" in await soon(peer.reply(n)) for n in range(20)])
    assert await soon(peer.process.wait()) == 1


async def test_a_slow_frame_is_waited_for_and_an_unfinished_one_is_not(start):
    peer = await start(hurried("server._STALLED_CHECKS = 10"))
    peer.write(frame("status", id="awake"))
    await soon(peer.reply("awake"))
    for byte in INITIALIZE:  # half as long again as a stall
        peer.write(bytes([byte]))
        await asyncio.sleep(1.5 / len(INITIALIZE))
    assert "result" in await soon(peer.reply(0))
    peer.write(INITIALIZE[:-5])
    assert "shorter" in (await soon(peer.reply(None)))["error"]["message"]
    assert await soon(peer.process.wait()) == 1


async def test_the_sidecar_ends_with_its_host_though_the_pipe_stays_open(start, popen):
    host, peer = popen(["sleep", "600"]), await start(hurried())
    peer.write(frame("initialize", {"processId": host.pid}, id=0))
    await soon(peer.reply(0))
    await asyncio.sleep(0.3)
    assert peer.process.returncode is None
    host.kill()
    host.wait()
    assert await soon(peer.process.wait()) == 1


def test_a_closed_output_ends_the_sidecar(popen):
    sidecar = popen()
    sidecar.stdout.close()
    sidecar.stdin.write(INITIALIZE)
    sidecar.stdin.flush()
    assert sidecar.wait(PATIENCE) == 1


def test_a_host_that_stops_reading_is_never_blocked_and_is_left_in_the_end(popen):
    sidecar = popen(
        hurried(
            "from turnfold.rpc import transport\n"
            "transport._BACKLOG_LIMIT, server._PARTING_SECONDS = 8 << 20, 0.1"
        )
    )
    request = frame("x" * (1 << 20), id="y" * (1 << 20))  # its error repeats the id
    sent = 0
    with suppress(BrokenPipeError):
        while sent < 1000:
            sidecar.stdin.write(request)
            sent += 1
    assert 8 <= sent < 1000
    assert sidecar.wait(PATIENCE) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="limits the memory of a running process")
async def test_frames_past_the_limits_are_refused_under_a_memory_cap(start):
    import resource

    peer = await start()
    peer.write(frame("status", id="awake"))
    await soon(peer.reply("awake"))
    resource.prlimit(peer.process.pid, resource.RLIMIT_DATA, (FRAME_LIMIT,) * 2)
    peer.write(b"Content-Length: %d\r\n\r\n" % (FRAME_LIMIT + (1 << 20)))
    assert "128 MB" in (await soon(peer.reply(None)))["error"]["message"]
    for _ in range(129):
        peer.write(b" " * (1 << 20))
        await peer.process.stdin.drain()
    peer.write(framed([b'{"jsonrpc":"2.0","id":1,"params":{"body":{"messages":', b"[" * 10**7]))
    assert "256 levels" in (await soon(peer.reply(1)))["error"]["message"]
    peer.write(INITIALIZE)
    assert "result" in await soon(peer.reply(0))


async def test_faults_are_logged_masked_and_an_unread_standard_error_blocks_nothing(start):
    key = "sk-" + "a1" * 20
    peer = await start(
        hurried(
            "import os\nfrom turnfold_core.engine import Engine\n"
            "os.dup2(os.pipe()[1], 2)\n"
            "async def explain(self, params):\n"
            "    raise KeyError(params.session_id)\n"
            "Engine.explain = explain\n"
            "Engine.start = lambda self: print('a stray print', flush=True)"
        )
    )
    peer.write(INITIALIZE)
    for n in range(1, 40):
        peer.write(frame("explain", {"sessionId": f"{key} {'x' * 5000}"}, id=n))
    assert (await soon(peer.reply(39)))["error"]["code"] == -32603
    logged = [m["params"]["message"] for m in peer.inbox if m.get("method") == "window/logMessage"]
    assert len(logged) == 39 and "KeyError" in logged[0]
    assert key not in json.dumps(peer.inbox)


async def test_stray_ids_disturb_neither_sides_requests_and_exit_cancels_both(start):
    peer = await start()
    settings = {"compress": {"strategy": "turns", "model": "host/small"}}
    options = {"complete": True, "settings": settings, "ephemeral": "maybe"}
    body = conversation("ids").body()
    peer.write(frame("initialize", {"initializationOptions": options}, id=0))
    peer.write(frame("transformRequest", {"sessionId": "s", "api": CHAT, "body": body}, id=1))
    peer.write(frame("onTurnEnd", {"sessionId": "s", "wait": True}, id=2))
    call = await soon(peer.take(lambda message: message.get("method") == "complete"))
    peer.send({"id": 2, "result": {}})
    peer.write(frame("$/cancelRequest", {"id": call["id"]}) + frame("status", id=3))
    assert (await soon(peer.reply(3)))["result"]["compress"]["working"]
    assert "ephemeral" in json.dumps(peer.inbox) and "cancelRequest" not in json.dumps(peer.inbox)

    peer.write(frame("shutdown", id=4) + frame("exit"))
    assert (await soon(peer.reply(2)))["error"]["code"] == -32800
    cancel = await soon(peer.take(lambda message: message.get("method") == "$/cancelRequest"))
    assert cancel["params"] == {"id": call["id"]}
    assert await soon(peer.process.wait()) == 0


def test_initialize_is_answered_before_the_engine_is_imported():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:]]
    run = subprocess.run(command, input=INITIALIZE, capture_output=True, timeout=PATIENCE)
    assert b"serverInfo" in run.stdout and b" pygls" in run.stderr
    assert not [name for name in (b"pydantic", b"httpx", b"tiktoken") if name in run.stderr]
