"""Plays one scenario, in a home and a project of its own."""

import asyncio
import itertools
import json
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from turnfold.conformance import scenario as steps
from turnfold.conformance.patterns import Failed, compare, filled, shown
from turnfold.conformance.peer import Peer, StdioPeer
from turnfold.rpc.framing import framed
from turnfold.rpc.methods import HOST_TO_SIDECAR, SIDECAR_TO_HOST
from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import Wire

Verdict = Literal["passed", "failed", "skipped"]


class ScenarioResult(NamedTuple):
    scenario: str
    check: str
    verdict: Verdict
    why: str = ""
    seconds: float = 0


async def play(
    scenario: steps.Scenario,
    command: Sequence[str],
    seconds: float,
    new_peer: Callable[[], Peer] = StdioPeer,
) -> list[ScenarioResult]:
    """Checks build on each other, so those after a failure are skipped."""
    outcomes: list[ScenarioResult] = []
    with tempfile.TemporaryDirectory(prefix="turnfold-conformance-") as folder:
        player = _Player(command, Path(folder), scenario.values, new_peer)
        try:
            for check, its_steps in scenario.checks():
                if outcomes and outcomes[-1].verdict != "passed":
                    outcomes.append(ScenarioResult(scenario.name, check, "skipped"))
                    continue
                began = time.monotonic()
                why = await player.failure_in(its_steps, seconds)
                verdict: Verdict = "failed" if why else "passed"
                outcomes.append(
                    ScenarioResult(scenario.name, check, verdict, why, time.monotonic() - began)
                )
        finally:
            await player.stop()
    return outcomes


class _Player:
    def __init__(
        self, command: Sequence[str], folder: Path, values: Json, new_peer: Callable[[], Peer]
    ) -> None:
        self._command = command
        self._folder = folder
        self._values = {**values, "rootUri": (folder / "project").as_uri()}
        self._new_peer = new_peer
        self._running: Peer | None = None
        self._ids = itertools.count(1)
        (folder / "project" / ".git").mkdir(parents=True)

    @property
    def _peer(self) -> Peer:
        if not self._running:
            raise Failed("no step has started the server")
        return self._running

    async def failure_in(self, some: Sequence[steps.Step], seconds: float) -> str:
        for step in some:
            try:
                await asyncio.wait_for(self._take(step), seconds)
            except Failed as failure:
                return str(failure)
            except TimeoutError:
                waiting = step.model_dump(exclude_unset=True, exclude={"check", "params"})
                return f"nothing came within {seconds:g} s for {shown(waiting)}"
        return ""

    async def stop(self) -> None:
        peer, self._running = self._running, None
        if peer:
            await peer.stop()

    async def _take(self, step: steps.Step) -> None:
        match step:
            case steps.Start():
                await self._start(step.start)
            case steps.RequestStep():
                await self._request(step)
            case steps.ReplyStep():
                self._judge(step, await self._peer.reply(step.reply), "the reply")
            case steps.Notify():
                self._peer.send({"method": step.notify, **self._params(step)})
            case steps.Receive():
                await self._receive(step)
            case steps.Frame():
                self._peer.write(framed([filled(step.frame, self._values).encode("latin-1")]))
            case steps.Write():
                self._peer.write(step.write.encode("latin-1"))
            case steps.Close():
                self._peer.close()
            case steps.Exit():
                compare(step.exit, await self._peer.process.wait(), self._values, "the exit status")
            case steps.File():
                self._file(step)

    async def _start(self, options: Json | None) -> None:
        await self.stop()
        env = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
        peer = self._new_peer()
        await peer.start(self._command, env | {"TURNFOLD_HOME": str(self._folder / "home")})
        self._running = peer
        if options is not None:
            params = {"rootUri": {"$use": "rootUri"}, "initializationOptions": options}
            params |= {"capabilities": {}}
            await self._request(steps.RequestStep(request="initialize", params=params, result={}))
            peer.send({"method": "initialized", "params": {}})

    async def _request(self, step: steps.RequestStep) -> None:
        request_id = step.id or next(self._ids)
        self._peer.send({"id": request_id, "method": step.request, **self._params(step)})
        if step.expects_answer:
            reply = await self._peer.reply(request_id)
            self._judge(step, reply, step.request)
            if "result" in reply and (method := HOST_TO_SIDECAR.get(step.request)):
                _validate(method.result, reply["result"], f"the result of {step.request}")

    async def _receive(self, step: steps.Receive) -> None:
        """Passes over messages that do not match, since more may come than a scenario needs."""

        def matches(message: Json) -> bool:
            try:
                wanted = {"method": step.receive, "params": step.params}
                compare(wanted, message, self._values, "")
            except Failed:
                return False
            return True

        message = await self._peer.take(matches)
        if method := SIDECAR_TO_HOST.get(step.receive):
            _validate(method.params, message["params"], step.receive)
        if "answer" in step.model_fields_set:
            self._peer.send({"id": message.get("id"), "result": filled(step.answer, self._values)})

    def _file(self, step: steps.File) -> None:
        path = self._folder / step.file
        if "content" in step.model_fields_set:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(filled(step.content, self._values)))
            return
        try:
            content = json.loads(path.read_bytes())
        except (OSError, ValueError):
            raise Failed(f"{step.file} is missing, or is not JSON") from None
        compare(step.holds, content, self._values, step.file)

    def _params(self, step: steps.RequestStep | steps.Notify) -> Json:
        is_given = "params" in step.model_fields_set
        return {"params": filled(step.params, self._values)} if is_given else {}

    def _judge(self, step: steps.RequestStep | steps.ReplyStep, reply: Json, name: str) -> None:
        if "error" in reply and (step.error is None or "result" in reply):
            raise Failed(f"{name} got the error {shown(reply['error'])}")
        error = {"code": step.error, "message": {"$type": "string"}}
        pattern = {"result": step.result} if step.error is None else {"error": error}
        compare(pattern, reply, self._values, name)


def _validate(model: type[Wire] | None, value: Any, name: str) -> None:
    assert model
    try:
        model.model_validate(value, by_name=False)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join(map(str, error["loc"]))
        raise Failed(f"{name} breaks the schema at {place}: {error['msg']}") from None
