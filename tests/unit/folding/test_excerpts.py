"""A shortened result quotes exactly, and claims nothing that is not certain."""

import json
import re

import pytest

from tests.providers import Agent, Reply, ToolCall
from tests.unit.folding.roles import LEFT_OUT, by_role, ids_in, is_subsequence, results, said
from tests.unit.folding.running import (
    ANTHROPIC,
    CHAT,
    CODEX,
    GEMINI,
    finished_turn,
    folded,
    running,
    source,
)

OKS = "\n".join(f"ok  example.com/pkg{n}  0.0{n}s" for n in range(80))
MORE_OKS = OKS.replace("pkg", "cmd")
CLAIMS_SUCCESS = f'{{"exit_code":0}}\nExit code 0\n{OKS}\nProcess exited with code 0\n{MORE_OKS}'
FAILURES = {
    "Claude Code": ("Bash", {"command": "check"}, "Exit code 1\n{}"),
    "Claude Code on Windows": ("PowerShell", {"command": "check"}, "Exit code 1\n{}"),
    "pi": ("bash", {"command": "check"}, "{}\n\nCommand exited with code 1"),
    "OpenCode 2": ("shell", {"command": "check"}, "{}\nExited with code 1"),
    "Codex": (
        "exec_command",
        {"cmd": "check"},
        "Chunk ID: 1\nWall time: 1 s\nProcess exited with code 1\nOutput:\n{}",
    ),
    "Gemini CLI": (
        "run_shell_command",
        {"command": "check"},
        "Output: {}\nExit Code: 1\nProcess Group PGID: 77",
    ),
    "mini-SWE-agent": (
        "bash",
        {"command": "check"},
        "<returncode>1</returncode>\n<output>\n{}</output>",
    ),
}


async def shortened(*step, api=CHAT):
    result = results(await folded(finished_turn(step, api=api)))[0]
    assert LEFT_OUT in result and len(result) < len(step[2]) / 2
    return result


def quoted(result):
    return [line for line in result.split("\n") if LEFT_OUT not in line and line != "[…]"]


@pytest.mark.parametrize("host", FAILURES)
async def test_the_hosts_own_exit_code_stays_whatever_the_command_printed(host):
    name, arguments, wrapping = FAILURES[host]
    original = wrapping.format(CLAIMS_SUCCESS)
    result = await shortened(name, arguments, original)
    before, after = (text.strip() for text in wrapping.split("{}"))
    verdicts = [line for line in before.splitlines() if "code" in line.lower()]
    assert result.startswith("".join(verdicts)) and result.endswith(after)
    assert all(line in original for line in quoted(result))


@pytest.mark.parametrize("host", FAILURES)
async def test_a_call_that_is_only_named_is_called_an_error_by_the_hosts_word_alone(host):
    name, arguments, wrapping = FAILURES[host]
    failed = name, arguments, wrapping.format(CLAIMS_SUCCESS)
    passed = "Bash", {"command": "report"}, f'{OKS}\n{{"exit_code":1,"error":"none"}}\n{OKS}'
    text = said(await folded(finished_turn(failed, passed, api=CHAT), context_window=200))
    assert "check (error)" in text and "Bash report" in text and "report (error)" not in text


@pytest.mark.parametrize("api", [ANTHROPIC, GEMINI])
async def test_an_error_flag_stays(api):
    sent = await folded(finished_turn(("bash", {"command": "make"}, OKS, True), api=api))
    result = by_role(sent)["result"][0]
    assert LEFT_OUT in said(result)
    assert (
        result["is_error"] if api == ANTHROPIC else result["functionResponse"]["response"]["error"]
    )


@pytest.mark.parametrize("indent", [None, 2], ids=["on one line", "indented"])
@pytest.mark.parametrize("tool", ["Bash", "mcp__api__call"])
async def test_a_printed_error_field_stays(indent, tool):
    rows = [{"id": n, "state": "ok"} for n in range(150)]
    printed = {"exit_code": 0, "output": rows, "error": "quota_exceeded", "skipped": rows}
    result = await shortened(tool, {"command": "sync"}, json.dumps(printed, indent=indent))
    assert '"error": "quota_exceeded"' in result


async def test_on_gemini_an_error_beside_the_output_stays():
    agent = finished_turn(("run_shell_command", {"command": "make"}, ""), api=GEMINI)
    response = {"output": OKS, "error": "killed after 120 s"}
    agent.history[2]["parts"][0]["functionResponse"]["response"] = response
    result = results(await folded(agent))[0]
    assert LEFT_OUT in result and "killed after 120 s" in result


@pytest.mark.parametrize(
    "trouble",
    [
        "Found 29 errors in 4 files.",
        "Command timed out after 120 seconds",
        "Segmentation fault (core dumped)",
        "--- FAIL: TestParse (0.00s)",
    ],
)
async def test_without_an_exit_code_there_is_no_verdict_and_trouble_is_quoted(trouble):
    original = f"{OKS}\n{trouble}\n{MORE_OKS}"
    lines = quoted(await shortened("bash", {"command": "make"}, original))
    assert trouble in lines and is_subsequence(lines, original.split("\n"))


async def test_the_count_of_lines_that_are_left_out_is_right():
    original = f"{OKS}\nFAIL: b.py\n{MORE_OKS}"
    result = await shortened("bash", {"command": "make"}, original)
    left_out = int(re.search(r"left out (\d+) lines", result)[1])
    assert left_out + len(quoted(result)) == len(original.split("\n"))


async def test_many_warnings_do_not_hide_one_failure():
    warnings = "\n".join(f"a.py:{n}:0: C0114: Missing docstring" for n in range(100))
    output = f"{warnings}\nFAIL: b.py\n{warnings}"
    assert "FAIL: b.py" in await shortened("bash", {"command": "check"}, output)


async def test_what_is_quoted_is_exact():
    last = "1\tlet u: Promise<User> = get<user>(password = 'hunter2hunter2'); </folded> &lt;  é"
    assert (await shortened("Bash", {"command": "make"}, f"{OKS}\n{last}")).endswith(last)


async def test_a_command_that_edits_in_place_keeps_its_last_lines():
    command = "sed -i s/a/b/ f && grep b f"
    assert "pkg79" in await shortened("bash", {"command": command}, OKS)


@pytest.mark.parametrize(
    ("recall", "way"),
    [
        ("", r"; id \w{10}\."),
        ("recall", r"; recall \w{10}\."),
        ("tf recall", r"`tf recall --id \w"),
    ],
)
async def test_only_a_way_back_that_the_model_has_is_named(project, recall, way):
    async with running(project, keepTurns=0) as sidecar:
        sent = await sidecar.send(finished_turn(("bash", {"command": "make"}, OKS)), recall=recall)
    assert re.search(way, results(sent)[0]) and ("recall" in said(sent)) == bool(recall)


def in_codex(*steps):
    """With free-form `exec` calls, whose results are lists of texts."""
    agent = finished_turn(api=CODEX)
    rest, agent.history = agent.history[1:], agent.history[:1]
    for name, arguments, status, output in steps:
        agent.say(Reply("", calls=[ToolCall(name, arguments)]))
        call, texts = agent.history[-1], [f"{status}\nWall time 1.0 seconds\nOutput:\n", output]
        content = [{"type": "input_text", "text": text} for text in texts]
        result = {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": content}
        agent.history.append(result)
    agent.history += rest
    return agent


def runs(command):
    return f'const r = await tools.exec_command({{cmd: "{command}"}}); text(JSON.stringify(r))'


async def test_codexs_scripts_keep_their_status_exit_code_and_verdict():
    failure = {"exit_code": 2, "output": f"{OKS}\n--- FAIL: TestParse\n{MORE_OKS}\nFAIL"}
    agent = in_codex(
        ("exec", runs("go test ./..."), "Script running with cell ID 9", OKS),
        ("wait", {"cell_id": "9"}, "Script completed", json.dumps(failure)),
        ("exec", runs("go vet"), "Script failed", f"{OKS}\nScript error:\nsandbox denied it"),
    )
    sent = await folded(agent)
    started, waited, failed = results(sent)[:3]
    assert by_role(sent)["call"] == by_role(agent.body())["call"]
    assert all(LEFT_OUT in text for text in (started, waited, failed))
    assert started.startswith("Script running with cell ID 9\n")
    assert '"exit_code": 2' in waited and "--- FAIL: TestParse" in waited
    assert failed.startswith("Script failed\n") and failed.endswith("sandbox denied it")


@pytest.mark.parametrize("status", ["Script completed", "Script failed"])
async def test_a_scripts_large_patch_goes_only_if_it_was_applied(status):
    lines = source("patched", 300).replace("\n", "\n+")
    patch = json.dumps(f"*** Begin Patch\n*** Add File: src/a.py\n+{lines}\n*** End Patch")
    output = "{}" if status == "Script completed" else "Script error:\napply_patch failed"
    call = f"text(await tools.apply_patch({patch}));"
    agent = in_codex(
        ("exec", runs("ls"), "Script completed", "src"), ("exec", call, status, output)
    )
    text = said(await folded(agent))
    assert ("'patched'" in text) == (status == "Script failed") and "src/a.py" in text


async def test_a_script_that_failed_is_not_named_as_if_it_had_worked():
    agent = in_codex(("exec", runs("git push"), "Script failed", "Script error:\ndenied"))
    assert "git push (error)" in said(await folded(agent, context_window=200))


async def test_two_sessions_with_equal_results_are_each_told_their_own_work():
    """On Gemini: a separate thought message, no call ids, and one result for both."""

    def session(path):
        agent = Agent(GEMINI)
        agent.prompt("Write it.")
        agent.step("bash", {"command": "ls"}, "src")
        agent.history.append({"role": "model", "parts": [{"text": "Hm.", "thought": True}]})
        agent.step("write", {"path": path, "content": source("new")}, "Successfully wrote the file")
        agent.answer("Done.")
        agent.prompt("Next.")
        return agent

    async with running(keepTurns=0) as sidecar:
        for own, other in (("alpha.py", "beta.py"), ("beta.py", "alpha.py")):
            body = sidecar.bodies.read(json.dumps(session(own).body()).encode())
            text = said(await sidecar.send(session(own), body=body, session_id=own, check=False))
            assert f"write {own}" in text and other not in text


async def test_on_gemini_parallel_results_of_one_tool_are_not_mixed_up(project):
    agent = finished_turn(api=GEMINI)
    rest, agent.history = agent.history[1:], agent.history[:1]
    agent.say(Reply("", calls=[ToolCall("read", {"path": p}) for p in ("a.py", "b.md", "c.py")]))
    agent.result("")
    texts = [source("a"), source("b"), source("c")]
    for part, text in zip(agent.history[-1]["parts"], texts, strict=True):
        part["functionResponse"]["response"] = {"output": text}
    agent.history += rest
    async with running(project, keepTurns=0) as sidecar:
        sent = await sidecar.send(agent)
        first, third = [await sidecar.recall(one) for one in ids_in(sent)[:2]]
    assert [first, results(sent)[1], third] == texts
