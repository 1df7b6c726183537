"""The conformance suite: that turnfold passes it, and that a broken server does not."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from pygls.protocol import JsonRPCNotification, JsonRPCRequestMessage

from tests.sidecar import COMMAND, Sidecar
from turnfold.cli.main import main
from turnfold.conformance.patterns import Failed, compare
from turnfold.conformance.peer import Peer
from turnfold.conformance.player import play
from turnfold.conformance.scenario import BUNDLED, Scenario

BROKEN = [sys.executable, str(Path(__file__).with_name("broken_server.py"))]


class LspPeer(Peer):
    """pytest-lsp's client does the spawning, framing and encoding."""

    async def start(self, command, env):
        self._client = Sidecar()
        self._client.protocol.handle_message = self.deliver
        await self._client.start_io(*command, env=env)
        self.process = self._client._server

    def send(self, message):
        if "method" not in message:
            return self._client.protocol._send_response(message["id"], message["result"])
        kind = JsonRPCRequestMessage if "id" in message else JsonRPCNotification
        return self._client.protocol._send_data(kind(**{"params": None, **message}, jsonrpc="2.0"))

    async def stop(self):
        await self._client.kill()


def conformance(*arguments):
    return CliRunner().invoke(main, ["conformance", *arguments], env={"COLUMNS": "200"})


@pytest.mark.parametrize("path", BUNDLED, ids=lambda path: path.stem)
async def test_turnfold_passes_through_pytest_lsp(path):
    outcomes = await play(Scenario.load(path), COMMAND, 60, LspPeer)
    assert outcomes and [one for one in outcomes if one.verdict != "passed"] == []


def test_the_command_prints_a_table_for_a_users_own_scenario(tmp_path):
    steps = [
        {"check": "a choice takes effect", "start": {}},
        {
            "request": "setCompressionModel",
            "params": {"model": "builtin"},
            "result": {"scope": "global"},
        },
        {"request": "status", "result": {"compress": {"active": True}}},
    ]
    (tmp_path / "mine.json").write_text(json.dumps({"steps": steps}))
    result = conformance("--scenario", str(tmp_path / "mine.json"), "--", *COMMAND)
    assert result.exit_code == 0
    assert " ".join(result.output.split()[3:]) == "mine a choice takes effect passed 1 passed"


@pytest.mark.parametrize(
    ("fault", "scenario", "check", "why"),
    [
        ("sorts keys", "requests", "what is not edited", "$equals"),
        ("drops an instruction", "requests", "an unknown format", "$equals"),
        ("leaves out a field", "lifecycle", "missing params", "schema at settingsFiles"),
        ("ignores bad JSON", "framing", "invalid JSON", "nothing came"),
        ("prints a banner", "framing", "invalid JSON", "not a JSON-RPC frame"),
    ],
)
def test_a_broken_server_fails_the_check_for_its_fault(fault, scenario, check, why):
    timeout = "1" if why == "nothing came" else "60"
    options = ("--junit", "--scenario", scenario, "--timeout", timeout)
    result = conformance(*options, "--", *BROKEN, fault)
    report = ElementTree.fromstring(result.stdout)
    (failed,) = report.findall(".//testcase[failure]")
    assert (result.exit_code, report.get("failures")) == (1, "1")
    assert failed.get("name").startswith(check) and why in failed[0].get("message")
    assert int(report.get("skipped")) == len(report.findall(".//skipped")) > 0


def test_a_command_that_is_no_server_fails_every_scenario():
    result = conformance("--", sys.executable, "-c", "pass")
    assert result.exit_code == 1
    assert f"{len(BUNDLED)} failed" in result.output and "passed" not in result.output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "not a JSON object"),
        (json.dumps({"steps": [{"check": "x", "reqest": "status"}]}), "step 1 is of no known kind"),
        (json.dumps({"steps": [{"check": "x", "file": "home/../../x", "content": 1}]}), "step 1"),
        (json.dumps({"steps": [{"start": {}}]}), "needs a check"),
    ],
)
def test_a_faulty_scenario_is_refused_in_one_line(tmp_path, content, cause):
    (tmp_path / "mine.json").write_text(content)
    result = conformance("--scenario", str(tmp_path / "mine.json"), "--", *COMMAND)
    assert result.exit_code == 1 and cause in result.output and result.output.count("\n") == 1


@pytest.mark.parametrize(
    ("pattern", "fits", "does_not"),
    [
        ({"a": 1}, {"b": 2, "a": 1}, {"a": True}),
        ({"a": None}, {"a": None}, {}),
        ([{}], [{"a": 1}], [{}, {}]),
        ({"$equals": {"a": 1, "b": 2}}, {"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({"$contains": ['"x"', "y"]}, {"k": ['a "x" y']}, '"x"'),
        ({"$lacks": ["x", "y"]}, "z", ["zy"]),
        ({"$type": "integer"}, 1, True),
        ({"$below": 2}, 1, 2),
    ],
)
def test_each_pattern_can_fail(pattern, fits, does_not):
    compare(pattern, fits, {}, "it")
    with pytest.raises(Failed):
        compare(pattern, does_not, {}, "it")
