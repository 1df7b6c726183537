"""The Python library's scenario driver: `python_driver.py python|asyncio CONFIG`."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2

from turnfold_client import AsyncSidecar, Sidecar, SidecarError
from turnfold_client.transport import AsyncTransport, Transport

mode, config = sys.argv[1], json.loads(sys.argv[2])


def emit(**line):
    sys.stdout.write(json.dumps(line) + "\n")
    sys.stdout.flush()


@contextmanager
def answering(command):
    try:
        yield lambda **line: emit(id=command["id"], **line)
    except SidecarError as error:
        emit(id=command["id"], error=str(error), code=error.code)
    except Exception as error:
        emit(id=command["id"], error=repr(error))


def complete(call):
    if call["model"] == "host/broken":
        raise RuntimeError("no login")
    return {"text": f"echo: {call['prompt']}"}


def request(command):
    content = Path(command["bodyFile"]).read_bytes() if "bodyFile" in command else None
    return {key: command[key] for key in ("method", "url", "headers")} | {"content": content}


arguments = {
    "command": config["command"],
    "root": config["root"],
    "options": config["options"],
    "timeout": config["timeoutMs"] / 1000,
    "on_status": lambda params: emit(notification="statusChanged", params=params),
    "on_entry": lambda params: emit(notification="entryAdded", params=params),
    "on_message": lambda text, _: emit(notification="window/showMessage", params={"message": text}),
}


def run_blocking():
    def obey(command):
        with answering(command) as say:
            if command["op"] == "call":
                return say(result=sidecar.call(command["method"], command["params"]))
            with http.stream(**request(command)) as response:
                say(status=response.status_code, headers=dict(response.headers))
                for chunk in response.iter_text():
                    say(chunk=chunk)
                    if command.get("abandon"):
                        break
            return say(end=True)

    with Sidecar(**arguments, complete=complete) as sidecar, ThreadPoolExecutor(8) as threads:
        http = httpx2.Client(transport=Transport(sidecar, config["sessionId"]), timeout=None)
        for line in sys.stdin:
            threads.submit(obey, json.loads(line))


async def run_asyncio():
    async def obey(command):
        with answering(command) as say:
            if command["op"] == "call":
                return say(result=await sidecar.call(command["method"], command["params"]))
            async with http.stream(**request(command)) as response:
                say(status=response.status_code, headers=dict(response.headers))
                async for chunk in response.aiter_text():
                    say(chunk=chunk)
                    if command.get("abandon"):
                        break
            return say(end=True)

    sidecar = AsyncSidecar(**arguments, complete=lambda call: asyncio.to_thread(complete, call))
    async with sidecar, asyncio.TaskGroup() as tasks:
        transport = AsyncTransport(sidecar, config["sessionId"])
        http = httpx2.AsyncClient(transport=transport, timeout=None)
        while line := await asyncio.to_thread(sys.stdin.readline):
            tasks.create_task(obey(json.loads(line)))


run_blocking() if mode == "python" else asyncio.run(run_asyncio())
