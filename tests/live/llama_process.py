"""A real llama-server on loopback, and a host that talks to it through turnfold."""

import os
import random
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.local_host import REASONING, LocalHost

ISOLATED = ("--parallel", "2", "--kv-unified", "--no-cache-idle-slots", "--slots")
# A toy cannot write, so a grammar puts these words in its mouth.
SAYS = "facts: noted"
GRAMMAR = ("--grammar", f'root ::= "{SAYS}"')


@contextmanager
def llama_server(command, folder, *flags):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "MKL_NUM_THREADS": "1"}
    arguments = ["--host", "127.0.0.1", "--port", port, "--offline", "-t", 1, "-c", 16384, *flags]
    log = folder / f"llama-{port}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [command, *map(str, arguments)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # a router has children
        )
    try:
        deadline = time.monotonic() + 120
        while not _is_up(f"http://127.0.0.1:{port}"):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def get(url):
    return httpx.get(url, trust_env=False, verify=False, timeout=60)


def _is_up(url):
    with suppress(httpx.TransportError):
        return get(f"{url}/health").is_success
    return False


def words(characters, seed):
    choose = random.Random(seed).choice
    vocabulary = ("the", "parser", "reads", "each", "file", "and", "checks", "its", "header")
    return " ".join(choose(vocabulary) for _ in range(characters))[:characters].strip()


class LiveHost(LocalHost):
    """`fields` go into every request."""

    def __init__(self, project, url, settings, fields=None, **target):
        super().__init__(project, f"{url}/v1", settings, **target)
        self.fields = {"max_tokens": 40, **(fields or {})}
        self.agent.tools = []

    async def ask(self, prompt, **params):
        """Sends a request and reports its timings. Gives the reply."""
        self.sent = await self.request(prompt, self.fields, **params)
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=300) as client:
            response = await client.post(
                f"{self.target['base_url']}/chat/completions",
                json=self.sent,
                headers=self.target.get("headers"),
            )
        reply = response.raise_for_status().json()
        await self.response(timings=reply["timings"])
        return reply

    async def chat(self, prompt, reasoning=REASONING, **changes):
        """One turn, with reasoning added since these models have none. Gives the timings."""
        reply = await self.ask(prompt)
        message = reply["choices"][0]["message"] | {"reasoning_content": reasoning} | changes
        self.stored = await self.message_end(message)
        self.agent.history.append(self.stored.message)
        return reply["timings"]

    def past_turns(self, count, characters):
        for n in range(count):
            code = words(characters, seed=n).replace(" ", ",")  # prose would not be folded
            self.agent.prompt(f"Look at part {n}.")
            self.agent.step("read", {"path": f"part{n}.py"}, code)
            self.agent.answer("I have read it.")
