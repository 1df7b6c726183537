"""What the agent would not know that it had lost stays in view."""

import json

import pytest

from tests.providers import APIS, Agent
from tests.unit.folding.roles import LEFT_OUT, by_role, results, said
from tests.unit.folding.running import (
    ANTHROPIC,
    CHAT,
    CODEX,
    STRATEGIES,
    finished_turn,
    folded,
    make,
    once_noted,
    prose,
    running,
    source,
    with_notes,
)

GUIDE = """# Releasing

Follow these steps in order, and stop at the first one that fails.

1. Make sure that the changelog names every change since the last tag.
2. Run the whole suite on a clean checkout, because the cache hides missing files.
3. Never publish on a Friday, and never without a second person's approval.

```sh
make clean test
git tag -s v$VERSION
```

| Channel | Approver |
|---|---|
| stable | Ana |
| beta | Bo |

If the upload fails halfway, do not try again with the same version number.
Ask in the release channel instead, and wait for an answer before you go on.
When all is done, write down what surprised you, so that the next release is easier.
"""
TERSE = "# Style\n" + "\n".join(f"- `rule_{n}`: off" for n in range(60))
JAPANESE = "\n".join(
    f"{n}. 変更には必ずテストを付け、レビューを省略しないでください。" for n in range(30)
)
TICKET = json.dumps({"key": "T-7", "state": "open", "body": GUIDE, "labels": ["release"]})
REFUSAL = f"The user doesn't want to proceed with this tool use. The user said:\n{source('mine')}"
PUSHED = "To example.com:a/b.git\n   1f2e3d4..5a6b7c8  main -> main"


def numbered(text):
    return "\n".join(f"{n:6}\t{line}" for n, line in enumerate(text.split("\n"), 1))


def script(command):
    call = f"const r = await tools.exec_command({json.dumps({'cmd': command})}); text(r.output)"
    return {"input": call}


def completed(output):
    return f"Script completed\nWall time 0.1 seconds\nOutput:\n\n{output}"


WHOLE = {
    "a document that a skill points to": ("Read", {"file_path": "docs/flow.md"}, numbered(GUIDE)),
    "a document with no sentences": ("Read", {"file_path": "docs/STYLE.md"}, numbered(TERSE)),
    "a long document": ("read", {"path": "docs/design.md"}, prose("design", 250)),
    "a memory file at a Windows path": (
        "Read",
        {"file_path": r"C:\Users\ana\.claude\projects\C--app\memory\MEMORY.md"},
        numbered(TERSE),
    ),
    "the task, in a text file": ("read", {"path": "TASK.txt"}, GUIDE),
    "the task, in a file with no extension": ("read", {"path": "INSTRUCTIONS"}, GUIDE),
    "the task, in Japanese": ("read", {"path": "task.txt"}, JAPANESE),
    "the task, from a tracker's command": ("Bash", {"command": "gh issue view 7"}, GUIDE),
    "the task, from a tracker's tool": ("mcp__tracker__get_issue", {"id": "T-7"}, TICKET),
    "a guide that a command printed": ("Bash", {"command": "deploy guide"}, GUIDE),
    "a guide that cat printed": ("bash", {"command": "cat docs/release.md"}, GUIDE),
    "a terse document that cat printed": ("bash", {"command": "cat AGENTS.md"}, TERSE),
    "a guide that PowerShell printed": (
        "PowerShell",
        {"command": r"Get-Content C:\app\docs\release.md"},
        GUIDE.replace("\n", "\r\n"),
    ),
    "a skill that a script printed": (
        "exec",
        script("sed -n '1,240p' .agents/skills/release/SKILL.md"),
        completed(GUIDE),
    ),
    "a skill": ("skill", {"name": "house"}, source("skill")),
    "an approved plan": ("ExitPlanMode", {}, f"User has approved your plan.\n{source('plan')}"),
    "a subagent's report": (
        "Agent",
        {
            "description": "Find it",
            "prompt": "Find out why the lock is never released, and report.",
        },
        f"{source('quoted', 20)}\n{prose('the report', 10)}\n{source('more', 20)}",
    ),
    "the user's answer": ("AskUserQuestion", {"questions": []}, source("answer")),
    "the user's words in a refusal": ("Bash", {"command": "rm -r data"}, REFUSAL, True),
    "the user's short answer": ("AskUserQuestion", {"questions": []}, '"Which one?"="Postgres"'),
    "a short document": ("Read", {"file_path": "docs/rules.md"}, "1\tNever force-push."),
}
PARTS = {
    "a guide that was printed beside code": (
        ("bash", {"command": "cat a.py docs/release.md b.py"}, f"{source(1)}\n{GUIDE}{source(2)}"),
        [line for line in GUIDE.split("\n") if line],
    ),
    "a folder's rules, which the host added to a file": (
        (
            "Read",
            {"file_path": "a.py"},
            f"{source(1)}\n<system-reminder>\n{TERSE}\n</system-reminder>",
        ),
        [TERSE],
    ),
    "a shell session that goes on": (
        (
            "exec_command",
            {"cmd": "npm run dev"},
            f"Wall time: 1 s\nProcess running with session ID 78265\nOutput:\n{source(1)}",
        ),
        ["Process running with session ID 78265"],
    ),
    "a session that a script began": (
        (
            "exec",
            script("npm run dev"),
            completed(json.dumps({"chunk_id": "57", "session_id": 78265, "output": source(1)})),
        ),
        ['"session_id": 78265'],
    ),
}


@pytest.fixture(params=[*STRATEGIES, "a model", "a target"])
def fold(request, provider):
    """Each of the ways in which a finished turn is folded while there is room."""

    async def send(agent):
        if request.param == "a target":
            for n in range(6):  # a target spares the latest results
                make(agent, n, 2)
            sent = await folded(agent, settings={"keepTurns": 9, "targetTokens": 500})
        elif request.param == "a model":
            async with running(keepTurns=0, **with_notes(provider)) as sidecar:
                sent = await once_noted(sidecar, agent)
        else:
            sent = await folded(agent, request.param)
        assert source("noise0", 300) not in said(sent)
        return sent

    return send


@pytest.mark.parametrize("case", WHOLE)
async def test_it_stays_whole(fold, case):
    assert WHOLE[case][2] in said(results(await fold(finished_turn(WHOLE[case]))))


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_short_result_stays(strategy):
    agent = finished_turn(("read", {"path": "a.py"}, source("short", 12)))
    assert results(await folded(agent, strategy))[0] == source("short", 12)


@pytest.mark.parametrize("case", PARTS)
async def test_it_stays_though_the_rest_of_its_result_goes(fold, case):
    step, wanted = PARTS[case]
    text = said(results(await fold(finished_turn(step))))
    assert [part for part in wanted if part not in text] == []


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("Write", {"file_path": "PROPOSAL.md"}, "File created successfully at: PROPOSAL.md"),
        ("write", {"path": "/tmp/options.txt"}, "Successfully wrote to /tmp/options.txt"),
    ],
)
async def test_a_proposal_that_the_agent_wrote_stays(fold, name, arguments, result):
    proposal = prose("the proposal", 40)
    agent = finished_turn((name, {**arguments, "content": proposal}, result), then="Do rule 2.")
    assert proposal in said(by_role(await fold(agent))["call"])


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_proposal_stays_that_a_script_wrote_as_a_patch(strategy):
    lines = "".join(f"+{line}\n" for line in prose("the proposal", 40).split("\n"))
    patch = f"*** Begin Patch\n*** Add File: notes/proposal.txt\n{lines}*** End Patch"
    call = {"input": f"const patch = {json.dumps(patch)};\ntext(await tools.apply_patch(patch));"}
    sent = await folded(finished_turn(("exec", call, completed("{}")), api=CODEX), strategy)
    assert "Rule 17 of the proposal" in said(sent)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("api", APIS)
async def test_a_failing_builds_last_lines_outlast_later_unremarkable_output(strategy, api):
    verdict = "src/lexer.c:88:5: error: 'depth' undeclared\nmake: *** [lexer.o] Error 1"
    failure = f"{source('log', 300)}\n{verdict}\n\nCommand exited with code 2"
    later = (("bash", {"command": f"make docs{n}"}, source(n, 60)) for n in range(25))
    agent = finished_turn(("bash", {"command": "make"}, failure, True), *later, api=api)
    build = results(await folded(agent, strategy))[0]
    assert LEFT_OUT in build and verdict in build and build.endswith("exited with code 2")


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_under_pressure_a_failure_outlasts_later_unremarkable_output(strategy):
    verdict = "src/lexer.c:88:5: error: 'depth' undeclared"
    failure = ("Bash", {"command": "make"}, f"Exit code 2\n{source('log', 300)}\n{verdict}", True)
    later = (("Bash", {"command": f"make docs{n}"}, source(f"docs{n}", 12)) for n in range(60))
    text = said(await folded(finished_turn(failure, *later), strategy, context_window=8000))
    assert source("docs5", 12) not in text and verdict in text


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("window", [None, 6000, 2500, 500], ids="window {}".format)
async def test_an_order_never_stays_without_the_sign_that_it_was_carried_out(strategy, api, window):
    agent = Agent(api)
    agent.prompt("Push it.")
    agent.step("bash", {"command": "git push origin main"}, f"{source('hook', 200)}\n{PUSHED}")
    for n in range(20):
        agent.step("bash", {"command": f"gh run view {n}"}, source(f"run{n}", 14))
    agent.answer("All green.")
    for n in range(4):
        agent.prompt(f"Now part {n}.")
        make(agent, n, 200)
        agent.answer("Done.")
    agent.prompt("Next.")
    text = said(await folded(agent, strategy, context_window=window))
    assert "Push it." in text and "git push origin main" in text
    assert window or PUSHED in text


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_of_two_copies_of_a_document_one_stays(strategy):
    step = ("read", {"path": "docs/release.md"}, GUIDE)
    assert results(await folded(finished_turn(step, step, step), strategy)).count(GUIDE) == 1


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_document_outlasts_code_when_the_window_is_small(strategy):
    agent = Agent(CHAT)
    agent.prompt("Go.")
    agent.step("read", {"path": "docs/release.md"}, GUIDE)
    for n in range(200):
        agent.step("bash", {"command": f"make {n}"}, source(n, 12), text=f"Remark {n}.")
    text = said(await folded(agent, strategy, context_window=8000))
    assert GUIDE in text and "Remark 0." in text and source(199, 12) in text
    assert source(100, 12) not in text


GOES = {
    "code": ("Read", {"file_path": "a.py"}, numbered(source("a"))),
    "code with comments in sentences": (
        "Read",
        {"file_path": "a.go"},
        "\n".join(
            f"// Step {n} adds one more to the running total.\ntotal += {n}" for n in range(80)
        ),
    ),
    "search hits in documents": (
        "Grep",
        {"pattern": "review"},
        "\n".join(f"docs/a.md:{n}:{line}" for n, line in enumerate(prose("hit").split("\n"))),
    ),
    "a listing": ("Glob", {"pattern": "**"}, "\n".join(f"src/app/m{n}.py" for n in range(200))),
    "a diff of a document": (
        "Bash",
        {"command": "git diff"},
        "--- a/a.md\n+++ b/a.md\n@@ -0,0 +1,30 @@\n+" + prose("diff").replace("\n", "\n+"),
    ),
    "a file that PowerShell printed": ("PowerShell", {"command": "Get-Content a.cs"}, source("a")),
    "a file that a script printed": ("exec", script("nl -ba a.go"), completed(source("a"))),
}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("case", GOES)
async def test_what_can_be_fetched_again_goes_entirely(strategy, case):
    result = results(await folded(finished_turn(GOES[case]), strategy))[0]
    assert LEFT_OUT in result and len(result) < 160


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("api", APIS)
async def test_a_large_edit_to_code_goes_whole_and_is_named(strategy, api):
    write = {"path": "src/big.py", "content": source("written", 300)}
    steps = ("bash", {"command": "ls"}, "src"), ("write", write, "Successfully wrote to src/big.py")
    sent = await folded(finished_turn(*steps, api=api), strategy)
    assert "'written'" not in said(sent) and "write src/big.py" in said(results(sent))


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_an_edit_that_failed_is_not_shown_as_made_in_a_format_without_a_flag(strategy):
    edit = {"path": "a.py", "oldText": source("old"), "newText": source("new")}
    agent = finished_turn(("edit", edit, "Could not find the text in a.py."), api=CHAT)
    assert results(await folded(agent, strategy))[0] == "Could not find the text in a.py."


KEPT = {
    "schema/*.sql": ("Read", {"file_path": "/home/ana/app/schema/users.sql"}),
    "**/schema/*.sql": ("Read", {"file_path": r"C:\app\schema\users.sql"}),
    "./Makefile": ("read", {"path": "Makefile"}),
    "*.proto": ("bash", {"command": "cat api/users.proto"}),
    "api/**": ("exec", script("sed -n '1,200p' api/v1/users.go")),
    "Dockerfile": ("bash", {"command": "cat Dockerfile"}),
    "mcp__db__*": ("mcp__db__describe", {"table": "users"}),
    "Grep": ("Grep", {"pattern": "users"}),
}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("window", [None, 600], ids="window {}".format)
@pytest.mark.parametrize("pattern", KEPT)
async def test_what_the_user_names_is_never_folded(strategy, window, pattern):
    agent = finished_turn((*KEPT[pattern], source("named")))
    sent = await folded(agent, strategy, {"keep": [pattern]}, context_window=window)
    assert source("named") in said(results(sent)) and "'noise0'" not in said(sent)
    assert source("named") not in said(await folded(agent, strategy, {"keep": ["*.rs", "Bash"]}))


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_naming_a_file_brings_back_what_was_folded_of_it(project, strategy):
    agent = finished_turn(("read", {"path": "schema.sql"}, source("named")), api=ANTHROPIC)
    async with running(project, strategy=strategy, keepTurns=0) as sidecar:
        assert source("named") not in said(await sidecar.send(agent))
    agent.answer("Done.")
    agent.prompt("Again.")
    async with running(project, strategy=strategy, keepTurns=0, keep=["*.sql"]) as sidecar:
        assert source("named") in said(await sidecar.send(agent))
