"""The built-in digest and the working set, on the shapes of calls that hosts make."""

import pytest

from tests.providers import Agent
from tests.unit.folding.running import ANTHROPIC, CHAT, read, source
from turnfold_core.conversation import tokens
from turnfold_core.folding.notes import notes, working_set

CODE = """\
def parse_header(line):
    name, _, value = line.partition(":")
    return HeaderField(name.strip(), value.strip())
"""
OLD, NEW = 'line.partition(":")', 'line.partition(": ")'
TRACE = """\
Traceback (most recent call last):
  File "src/http.py", line 2, in parse_header
KeyError: 'content-length'
"""
PATCH = f"""\
*** Begin Patch
*** Update File: /home/dev/site/src/http.py
@@
 def parse_header(line):
-    name, _, value = {OLD}
+    name, _, value = {NEW}
*** End Patch"""


def after(*steps, api=ANTHROPIC, answer="Done."):
    agent = Agent(api)
    agent.prompt("Fix the parser.")
    for step in steps:
        agent.step(*step)
    agent.answer(answer)
    return read(api, agent.body())


def digest(request, budget=500):
    return "\n".join(notes.write(request, range(len(request.messages)), budget))


def kept(request):
    return working_set.written(working_set.choose(request, len(request.messages), 5000))


def test_it_says_what_was_read_changed_run_and_concluded():
    text = digest(
        after(
            ("view", {"file": "src/util.py"}, "def clamp_size(n): ..."),
            ("edit", {"path": "src/http.py", "oldText": OLD, "newText": NEW}, "ok"),
            ("sh", {"command": "cd /x && pytest -q"}, f"{source('noise')}\n{TRACE}"),
            ("sh", {"command": "ruff check"}, "All checks passed!"),
            api=CHAT,
            answer="The split is fixed, but one test still fails.\n\nShall I look at it?",
        )
    )
    assert text.strip().splitlines() == [
        "Read:",
        "- src/util.py; defines clamp_size",
        "Changed:",
        "- src/http.py",
        "Ran:",
        "- `pytest -q` → failed; showed parse_header",
        "  KeyError: 'content-length'",
        "- `ruff check` → All checks passed!",
        "Concluded: The split is fixed, but one test still fails.",
        "  Shall I look at it?",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        {"file_path": "src/http.py", "old_string": OLD, "new_string": NEW},
        {"filePath": "src/http.py", "edits": [{"search": OLD, "replace": NEW}]},
        {"command": "create", "path": "src/http.py", "file_text": CODE},
        {
            "target_file": "src/http.py",
            "diff": f"<<<<<<< SEARCH\n{OLD}\n=======\n{NEW}\n>>>>>>> REPLACE",
        },
        {"input": PATCH},
        {"cmd": ["bash", "-lc", f"cat > src/http.py <<'EOF'\n{CODE}EOF"]},
        {"command": "sed -i 's/a/b/' src/http.py"},
    ],
)
def test_a_change_is_known_by_its_arguments_whatever_the_tool_is_called(arguments):
    heading, entry, *_ = digest(after(("frobnicate", arguments, "ok"))).strip().splitlines()
    assert heading == "Changed:" and entry.partition(";")[0].endswith("src/http.py")


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ("Process exited with code 2\nOutput:\nboom", "failed (exit 2)\n  boom"),
        ("<returncode>1</returncode>\n<output>\nboom\n</output>", "failed (exit 1)\n  boom"),
        ('{"output":"","metadata":{"exit_code":0}}', "exit 0"),
        ("Process running with session ID 7\nOutput:\n", "left running"),
        (f"{source('log')}\n12 passed in 0.3s", "12 passed in 0.3s"),
    ],
)
def test_a_command_is_given_its_real_outcome(result, outcome):
    assert f"`make test` → {outcome}\n" in digest(after(("run", {"cmd": "make test"}, result)))


@pytest.mark.parametrize(
    ("tool", "arguments"), [("delete_file", {"path": "old.py"}), ("deploy", {"profile": "old.py"})]
)
def test_what_is_no_read_is_not_called_one(tool, arguments):
    assert f"Also called:\n- {tool} old.py" in digest(after((tool, arguments, "")))


@pytest.mark.parametrize(
    ("arguments", "result", "expected"),
    [
        ({"cmd": "ls && npm test"}, TRACE, "- `ls && npm test` → failed"),
        ({"cmd": "sed -i 's/a/b/' k.py && python check.py"}, TRACE, "Changed:\n- k.py"),
        (
            {"cmd": "git log -3"},
            "abc1234 Explain exit code 2\n3 failed before",
            "`git log -3` → 3 f",
        ),
        (
            {"CommandLine": "make"},
            '{"stdout": "", "stderr": "boom", "exitCode": 2}',
            "(exit 2)\n  boom",
        ),
        ({"input": "*** Begin Patch\n*** Delete File: a.py\n"}, "Success.", "- a.py (deleted)"),
        ({"path": "a.py", "old": "x", "new": "y"}, "Found multiple matches.", "- a.py → failed"),
        ({"path": "error.py", "old": "x", "new": "y"}, "Edited error.py", "- error.py\n"),
        ({"cmd": "make deploy"}, "The user denied this operation.", "`make deploy` → failed"),
    ],
)
def test_an_action_is_reported_as_what_it_was(arguments, result, expected):
    assert expected in digest(after(("tool", arguments, result), api=CHAT))


def test_the_same_command_in_another_folder_does_not_put_a_failure_right():
    text = digest(
        after(
            ("run", {"cmd": "cd api && npm test"}, TRACE),
            ("run", {"cmd": "npm test", "workdir": "web"}, "9 passed"),
        )
    )
    assert "`npm test` → failed" in text and "`npm test` in web → 9 passed" in text


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("ask_followup_question", "<answer>Use Postgres, never MySQL</answer>"),
        (
            "bash",
            "ok <system-reminder>The user sent: Use Postgres, never MySQL</system-reminder>",
        ),
    ],
)
def test_the_users_words_in_a_tools_result_are_kept_whatever_the_limit_on_prose(tool, result):
    request = after((tool, {"question": "Which database?"}, result))
    written = notes.write(request, range(len(request.messages)), 500, prose=0)
    assert "Use Postgres, never MySQL" in written[-1]


def test_a_conclusion_given_through_a_tool_counts():
    agent = Agent(CHAT)
    agent.prompt("Fix it.")
    agent.step(
        "attempt_completion", {"result": f"It is fixed. {'Also this. ' * 12}Finally that."}, ""
    )
    assert "Concluded: It is fixed." in (text := digest(read(CHAT, agent.body())))
    assert "Finally that." in text


def test_a_failure_that_was_put_right_is_not_reported_as_standing():
    runs = [("run", {"cmd": "pytest"}, result) for result in (TRACE, "3 passed")]
    assert "`pytest` → failed, later 3 passed" in digest(after(*runs))


@pytest.mark.parametrize("budget", [20, 60, 200])
def test_it_keeps_within_its_budget_and_drops_the_least_first(budget):
    names = "\n".join(f"def helper_number_{n}(): ..." for n in range(300))
    edit = {"path": "a.py", "old": OLD, "new": NEW}
    text = digest(after(("read", {"path": "b.py"}, names), ("edit", edit, "ok")), budget)
    assert tokens.count(text.strip()) <= budget and "Changed:\n- a.py" in text and "Done." in text


def test_no_key_reaches_the_notes_or_the_working_set():
    key = "ghp_" + "Ab1_x"[:3] * 12
    request = after(
        ("read", {"path": ".env"}, f"GITHUB_TOKEN={key}\nDB_PASSWORD=hunter_Two22"),
        ("run", {"cmd": f"curl -H 'Authorization: Bearer {key}'"}, f"error: bad token {key}"),
    )
    assert "GITHUB_TOKEN" in kept(request)
    assert not any(secret in digest(request) + kept(request) for secret in (key[:12], "hunter"))


def test_the_working_set_holds_the_current_text_without_line_numbers():
    numbered = "".join(f"{n:6}→{line}" for n, line in enumerate(CODE.splitlines(True), 1))
    text = kept(
        after(("read", {"path": "src/http.py"}, numbered), ("patch", {"input": PATCH}, "ok"))
    )
    assert NEW in text and OLD not in text
    assert "\n    return HeaderField(name.strip(), value.strip())" in text
    assert text.count("def parse_header") == 1


def test_an_edit_of_part_of_a_line_is_made_in_its_place():
    edit = {"path": "src/http.py", "old": OLD, "new": NEW}
    text = kept(after(("read", {"path": "src/http.py"}, CODE), ("edit", edit, "ok")))
    assert CODE.replace(OLD, NEW).strip() in text and OLD not in text


def test_the_file_that_was_edited_last_is_kept_however_long_ago_that_was():
    def edit(path):
        return "edit", {"path": path, "old": OLD, "new": NEW}, "ok"

    reads = [("read", {"path": name}, CODE.replace("Header", name)) for name in ("Left", "Mine")]
    others = [edit(f"other{n}.py") for n in range(10)]
    commands = [("run", {"cmd": f"make {n}"}, "ok") for n in range(150)]
    text = kept(after(*reads, *others, edit("Mine"), *commands))
    assert "return MineField" in text and "return LeftField" not in text


@pytest.mark.parametrize(
    "superseding",
    [
        ("read", {"path": "src/http.py"}, CODE.replace(OLD, NEW)),
        ("write", {"path": "src/http.py", "content": CODE.replace(OLD, NEW)}, "ok"),
        ("sh", {"command": "sed -i 's/:/: /' src/http.py && pytest"}, TRACE),
        ("sh", {"command": "git checkout -- src/http.py"}, ""),
        ("delete_file", {"path": "src/http.py"}, "Deleted."),
    ],
)
def test_superseded_text_is_dropped(superseding):
    first = ("read", {"path": "src/http.py"}, CODE)
    assert OLD in kept(after(first)) and OLD not in kept(after(first, superseding))


@pytest.mark.parametrize("api", [ANTHROPIC, CHAT])
def test_an_edit_that_failed_changes_nothing(api):
    edit = {"path": "src/http.py", "old": f"    name, _, value = {OLD}", "new": f"    x = {NEW}"}
    failed = ("edit", edit, "Could not find the exact text in src/http.py.", "", "", True)
    request = after(("read", {"path": "src/http.py"}, CODE), failed, api=api)
    assert OLD in kept(request) and NEW not in kept(request)
    assert "src/http.py → failed" in digest(request)
