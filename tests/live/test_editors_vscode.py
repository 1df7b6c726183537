"""The packaged extension in a real VS Code, with the agent in another process."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.live import code_server
from tests.live.editing import (
    FIRST_PROMPT,
    TURNFOLD,
    TURNS,
    Conversation,
    agent_in,
    bar_text,
    environment,
    eventually,
    local_provider,
    play,
    write_json,
)
from tests.providers import Reply, Usage

pytestmark = pytest.mark.editors

MARKUP = "<img src=x onerror=alert(1)> **bold** [link](command:turnfold.showLog) $(bug)"


@pytest.fixture(scope="session")
def extensions(program, tmp_path_factory):
    scratch, server = tmp_path_factory.mktemp("vscode"), program("code-server")
    probe = code_server.zip_vsix(Path(__file__).with_name("editors_probe"), scratch / "probe.vsix")
    return code_server.install(server, scratch, code_server.build_vsix(), probe)


@pytest.fixture
def env(tmp_path, home):
    return environment(tmp_path, home)


@pytest.fixture
def vscode(program, extensions, env):
    return partial(code_server.opened, program("code-server"), program("chromium"), extensions, env)


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o700)
    return str(path)


async def zip_and_compact(conversation, provider):
    """Returns the status once the session has a trace and a checkpoint."""
    sidecar, agent = conversation.sidecar, conversation.agent
    target = {"sessionId": "s", "api": agent.api, "baseUrl": provider.base_url(agent.api)}
    agent.prompt("Think it over.")
    await sidecar.transform(agent, **target)
    agent.answer("Done.", reasoning="Let me weigh this once more. " * 100)
    await sidecar.call("onMessageEnd", sessionId="s", message=agent.history[-1])
    await sidecar.call("compact", **target)
    return await sidecar.call("status")


async def test_the_pickers_steer_a_running_agent(vscode, spawn, project, home):
    write_json(home / "settings.json", {"compress": {"enabled": False, "strategy": "turns"}})
    async with vscode(project) as window:
        conversation = Conversation(await spawn())
        await window.shows("compress: off", "circle-slash")

        await window.act("Choose compression model", "builtin")
        await window.shows("compress: no session yet", "fold")
        await conversation.turn()
        reason = (await conversation.sidecar.call("status"))["compress"]["reason"]
        await expect(await window.tooltip()).to_contain_text(f"Not folding: {reason}")

        text = await conversation.fold(4)
        assert re.fullmatch(r"compress: 3 spans, \d+\.\dk saved · \$[\d.]+ (saved|lost)", text)
        line, money = text.split(" · ")
        await window.shows(text, "fold")
        await window.run("Ask through the exports")
        await expect(window.notifications).to_have_text(f"3 listed; {line}")

        await window.run("turnfold: Choose Strategy", "adaptive")
        await expect(await window.tooltip()).to_contain_text(re.compile(r"Strategy\s*adaptive"))
        await window.run("turnfold: Toggle Reasoning Zip")
        await expect(window.item).not_to_have_text(text)
        status = await conversation.sidecar.call("status")
        assert status["compress"]["strategy"] == "adaptive"
        footer = status["reasoningZip"]["footer"]
        await window.shows(f"{text} · {footer}", "fold")

        await window.run("turnfold: Choose Compression Model", "off")
        await window.shows(f"compress: off · {money} · {footer}", "circle-slash")
        assert not (await conversation.turn())["changed"]
        assert json.loads((home / "settings.json").read_text())["compress"]["model"] is None


async def test_work_costs_and_warnings_show_as_plain_text(vscode, spawn, provider, project, home):
    settings = {
        "compress": {"model": "local/mock", "strategy": "turns", "keepTurns": 0},
        "compaction": {"compactionModel": "local/mock"},
        "providers": local_provider(provider, "mock"),
    }
    write_json(home / "settings.json", settings)
    answered = threading.Event()
    provider.respond = lambda _: Reply("A note.", hold=answered, usage=Usage(5000, 200))
    async with vscode(project) as window:
        conversation = Conversation(await spawn())
        await conversation.turn(wait=False)
        await conversation.turn(wait=False)
        await window.shows("compress: nothing folded yet", "sync")

        answered.set()
        text = await conversation.fold(1)
        await window.shows(text, "fold")
        bill = (await conversation.sidecar.call("status"))["bill"]
        calls = len(provider.model_requests)
        cost = f"{calls} calls, {calls * 5.2:g}k tokens, ${calls * 0.018:.4f}"
        tooltip = await window.tooltip()
        await expect(tooltip).to_contain_text(f"local/mock for compress: {cost}")
        await expect(tooltip).to_contain_text(f"{bill['text']}: ${bill['after']:.2f} with turnfold")

        settings["reasoningZip"] = {"enabled": True, "mode": "all", "footerStatus": "$(bug)"}
        write_json(home / "settings.json", settings)
        status = await zip_and_compact(conversation, provider)
        zipped = status["reasoningZip"]["storedTokensSaved"]
        await expect(await window.tooltip()).to_contain_text(f"1 trace, {zipped} tokens saved")
        await expect(tooltip).to_contain_text(re.compile(r"1 checkpoint, \S+ tokens saved"))

        status = await conversation.sidecar.call("status")  # a late note may have added to the bill
        remote = {"api": "openai-completions", "baseUrl": "https://example.invalid"}
        write_json(project / ".turnfold" / "settings.json", {"providers": {MARKUP: remote}})
        await window.shows(f"{bar_text(status)} · $(bug)", "warning")
        await expect(await window.tooltip()).to_contain_text(f"providers.{MARKUP} is ignored")
        await expect(tooltip.locator("a, img, .codicon-bug")).to_have_count(0)

        (project / ".turnfold" / "settings.json").write_text("{ broken")
        await window.act("Choose strategy", "adaptive")
        await expect(window.notifications).to_contain_text("settings.json is not valid JSON")


async def test_the_session_view_and_a_span_beside_its_original(vscode, spawn, project, home):
    write_json(home / "settings.json", TURNS)
    async with vscode(project) as window:
        view, conversation = window.view, Conversation(await spawn())
        await window.act("Show session")
        await expect(view.locator("main")).to_contain_text("no session here yet")

        await conversation.turn(MARKUP)
        await conversation.fold(4)
        await expect(view.locator("article")).to_have_count(3)
        calls = (await conversation.sidecar.call("explain", sessionId="s"))["calls"]
        heights = []
        for series in ("raw", "sent"):
            path = await view.locator(f"path.{series}").get_attribute("d")
            heights += map(float, re.findall(r",([\d.]+)", path))
        sizes = [call[side] for side in ("before", "after") for call in calls]
        scale = (heights[0] - min(heights)) / (max(sizes) - sizes[0])
        expected = [heights[0] - scale * (size - sizes[0]) for size in sizes]
        assert heights == pytest.approx(expected, abs=0.01)

        await view.locator("summary").first.click()
        await expect(view.locator("pre").first).to_contain_text("turnfold left out 500 lines")
        await expect(view.locator(".prompt").first).to_have_text(MARKUP)
        await expect(view.locator("main img, main a")).to_have_count(0)
        inline_script_ran = await view.locator("body").evaluate(
            """body => {
                body.append(Object.assign(document.createElement("script"), {text: "ran = true"}));
                return "ran" in window;
            }"""
        )
        assert not inline_script_ran

        await expect(view.locator(".rereads")).to_have_count(0)
        await conversation.turn("Look at the first part again.", part=1)
        await expect(view.locator(".bill .rereads")).to_contain_text("tokens fetched again, for $")

        light = await view.locator("path.sent").evaluate("path => getComputedStyle(path).stroke")
        await window.run("Preferences: Toggle between Light/Dark Themes")
        await expect(view.locator("path.sent")).not_to_have_css("stroke", light)

        await expect(view.locator("h1")).to_have_text(MARKUP)
        await view.get_by_text("Open original").nth(1).click()
        await expect(window.editors).to_contain_text(["LIMIT_2_1 = 37", "turnfold left out"])
        await window.editors.first.click()
        await window.page.keyboard.press("Control+End")  # past recall's first page
        await expect(window.editors.first).to_contain_text("LIMIT_2_499")

        await window.shows(await conversation.fold(1), "fold")
        await window.run("turnfold: Open Span Beside Its Original", "read src/part_1.py")
        await expect(window.editors.first).to_contain_text("LIMIT_1_1 = 37")


async def test_the_view_says_whether_folding_paid_and_keeps_its_place(vscode, spawn, project, home):
    write_json(home / "settings.json", TURNS)
    sidecar = await spawn()
    # This cache never expires and is almost free to read, so no fold earns back its rewriting.
    prices = {"input": 10, "cacheRead": 0.01, "cacheWrite": 20}
    status = await play(sidecar, "dear", prices=prices, timestamp=1.79e12)
    bill, spans = status["bill"], (await sidecar.call("listSpans", sessionId="dear"))["spans"]
    other = Conversation(await spawn(), "other")
    await other.turn("Rename the parser.")
    async with vscode(project) as window:
        view, page = window.view, window.page
        await window.act("Show session")
        await expect(view.locator("h1")).to_have_text("Rename the parser.")
        await view.get_by_label("Session").select_option("dear")

        await expect(view.locator("h1")).to_contain_text(FIRST_PROMPT)
        loss = bill["after"] - bill["before"]
        await expect(view.locator(".bill .loss")).to_contain_text(f"${loss:.2f} lost")
        both = f"${bill['after']:.2f} with turnfold, ${bill['before']:.2f} without"
        await expect(view.locator(".bill")).to_contain_text(both)
        turns = dict.fromkeys(f"Turn {span['turn']}" for span in spans)
        await expect(view.locator(".turn")).to_have_text(list(turns))
        calls = [span["place"].partition(": ")[2] for span in spans]
        await expect(view.locator(".subject")).to_have_text(calls)
        prompts = await view.locator(".prompt").all_inner_texts()
        assert len(set(prompts)) == len(turns) > 3 and prompts[0].startswith(FIRST_PROMPT)
        await expect(view.locator(".sizes").first).to_have_text(re.compile(r"\S+ → \S+ tokens"))

        await window.run("View: Toggle Primary Side Bar Visibility")
        await window.fit_view(330, 640)
        assert await view.locator("html").evaluate("page => page.scrollWidth <= innerWidth")
        assert (await view.locator("h1").bounding_box())["height"] < 70
        widths = await view.locator(".prompt").evaluate_all("all => all.map(p => p.offsetWidth)")
        assert min(widths) > 220
        await window.fit_view(950, 640)

        async def is_as_it_was_left():
            await expect(view.get_by_label("Session")).to_have_value("dear")
            await expect(view.locator("details[open] .subject")).to_have_text(calls[3])
            assert await view.locator("html").evaluate("page => page.scrollTop") == scrolled > 0

        await view.locator("summary").nth(3).click()
        await view.locator("html").evaluate("page => page.scrollBy(0, 150)")
        await view.get_by_text("Open original").nth(3).hover()
        scrolled = await view.locator("html").evaluate("page => page.scrollTop")
        await view.get_by_text("Open original").nth(3).click()
        await expect(window.editors).to_have_count(2)
        await page.get_by_role("tab", name="turnfold: project").click()
        await is_as_it_was_left()
        await window.reload()
        await is_as_it_was_left()
        await expect(window.editors).to_contain_text(spans[3]["id"])

        await window.run("turnfold: Open Span Beside Its Original", calls[1])
        await expect(window.editors.last).to_contain_text(spans[1]["id"])


async def test_the_bar_is_steady_and_names_the_real_project(vscode, spawn, project, home, tmp_path):
    write_json(home / "settings.json", TURNS)
    for name in ("api", "web"):
        (project / name).mkdir()
    workspace = tmp_path / "halves.code-workspace"
    write_json(workspace, {"folders": [{"path": "project/api"}, {"path": "project/web"}]})
    first, second = Conversation(await spawn(), "first"), Conversation(await spawn(), "second")
    await first.fold()
    await second.turn("Rename the parser.")
    await second.send()  # which leaves it in mid-turn
    text = "compress: nothing folded yet · “Rename the parser.” · project"
    async with vscode(workspace) as window:
        await window.shows(text, "fold")
        await window.act("Show session")
        await expect(window.view.locator("h1")).to_have_text("Rename the parser.")
        await expect(window.view.get_by_label("Project")).to_have_count(0)

        await first.turn()
        saved = (await first.sidecar.call("status"))["bill"]["text"]
        await expect(await window.tooltip()).to_contain_text(f"fewer tokens sent, {saved}")
        await window.shows(text, "fold")
        await expect(window.view.locator("h1")).to_have_text("Rename the parser.")


async def test_settings_files_are_completed_and_validated(vscode, project, home):
    async with vscode(project) as window:
        page = window.page
        await window.act("Open settings", "global settings")
        await expect(window.editors).to_have_text("{}")
        assert (home / "settings.json").stat().st_mode & 0o077 == 0

        path = project / ".turnfold" / "settings.json"
        path.parent.mkdir()
        path.write_text('{"compress": {"keepTurns": -1, // why\n"strategy": \n},}')
        await window.act("Open settings", "project settings")
        await expect(window.editors).to_contain_text("keepTurns")
        await window.run("View: Focus Problems (Errors, Warnings, Infos)")
        await expect(page.locator(".markers-panel")).to_contain_text("below the minimum of 0")
        await expect(page.locator(".markers-panel")).not_to_contain_text(
            re.compile("Comments are not permitted|Trailing comma")
        )

        await window.editors.locator(".view-line", has_text="strategy").click()
        await page.keyboard.press("End")
        await page.keyboard.press("Control+Space")
        await expect(page.locator(".suggest-widget")).to_contain_text('"adaptive"')


async def test_each_folder_has_a_sidecar_that_comes_back(vscode, spawn, project, home, tmp_path):
    write_json(home / "settings.json", TURNS)
    write_json(tmp_path / "quiet" / "notes.json", {})
    workspace = tmp_path / "both.code-workspace"
    write_json(workspace, {"folders": [{"path": "quiet"}, {"path": project.name}]})
    async with vscode(workspace) as window:
        conversation = Conversation(await spawn())
        await window.shows(f"{await conversation.fold()} · project", "fold")
        await window.act("Show session")
        await expect(window.view.locator("header")).to_contain_text("project · anthropic/")
        await window.page.get_by_role("treeitem", name="notes.json").click()
        await window.shows("compress: no session yet · quiet", "fold")
        await window.page.get_by_role("tab", name="turnfold: project").click()
        await expect(window.view.locator("article")).to_have_count(3)
        await window.view.get_by_label("Project").select_option(label="quiet")
        await expect(window.view.locator("main")).to_contain_text("no session here yet (1 in")
        await window.act("Choose folder", "project")

        for sidecar in (killed := window.sidecars):
            sidecar.kill()
        await window.shows(f"{await conversation.fold(1)} · project", "fold")
        await eventually(lambda: len(window.sidecars) == len(killed) == 2)

        before = set(window.sidecars)
        await window.run("turnfold: Restart")
        await eventually(lambda: len(now := set(window.sidecars)) == 2 and not now & before)

        write_json(workspace, {"folders": [{"path": "quiet"}]})
        await window.shows("compress: no session yet", "fold")
        await eventually(lambda: len(window.sidecars) == 1)


async def test_only_the_user_says_where_turnfold_is(vscode, env, project, tmp_path):
    folders = env["PATH"].split(os.pathsep)
    env["PATH"] = os.pathsep.join(f for f in folders if not shutil.which("turnfold", path=f))
    planted = script(project / "planted", f"touch {tmp_path / 'ran'}")
    workspace = tmp_path / "cloned.code-workspace"
    folders = [{"path": project.name}, {"path": "."}]
    write_json(workspace, {"folders": folders, "settings": {"turnfold.path": planted}})
    async with vscode(workspace, trusted=False) as window:
        await expect(window.page.locator(".statusbar")).to_contain_text("Restricted Mode")
        await window.shows("turnfold: not found · project", "debug-disconnect")
        await expect(window.notifications).to_have_text([re.compile("uv tool install")])

        window.configure({"turnfold.path": MARKUP})
        await expect(window.notifications.filter(has_text="not found at")).to_be_visible()
        await expect(window.notifications.locator("a")).to_have_count(0)

        starts = tmp_path / "starts"
        body = f'date +%s.%N >> {starts}; echo "no module named x" >&2; exit 3'
        window.configure({"turnfold.path": script(tmp_path / "failing", body)})
        await window.shows("compress: stopped · project", "debug-disconnect")
        await eventually(lambda: len(starts.read_text().split()) >= 8)
        rounds = sorted(map(float, starts.read_text().split()))[:8:2]
        waits = [later - earlier for earlier, later in pairwise(rounds)]
        assert all(wait >= least for wait, least in zip(waits, (1, 2, 4), strict=True))
        await window.act("Show log")
        await expect(window.page.locator(".part.panel")).to_contain_text("no module named x")

        window.configure({"turnfold.path": str(TURNFOLD)})
        await window.shows("compress: no session yet · project", "fold")
        assert not (tmp_path / "ran").exists()


async def test_a_recorded_session_below_the_folder_is_shown_and_steered(
    vscode, spawn, project, home
):
    write_json(settings := home / "settings.json", {})
    async with vscode(project) as window:
        view = window.view
        await window.shows("compress: no session yet", "fold")
        tooltip = await window.tooltip()
        await expect(tooltip.locator("code")).to_have_text("turnfold run -- claude")

        write_json(settings, TURNS)
        api = (await agent_in(spawn, project / "api")).sidecar
        status = await play(api, "recorded")
        money = f"{status['detail']} · in api"
        await window.shows(text := f"{status['text']} · {money}", "fold")
        await window.act("Show session")
        await expect(view.locator("h1")).to_contain_text(FIRST_PROMPT)

        await window.act("Pause folding")
        await window.shows(f"compress: paused · {money}", "debug-pause")
        assert (await api.call("status"))["compress"]["paused"]
        await expect(view.locator(".reason code")).to_have_text("turnfold resume")
        await expect(window.page.locator("body")).not_to_contain_text("`", use_inner_text=True)
        await expect(view.locator("main")).not_to_contain_text("`", use_inner_text=True)
        await window.act("Resume folding")
        await window.shows(text, "fold")

        settings.write_text("{ broken")
        await window.run("turnfold: Restart")
        await window.shows(text, "warning")

        write_json(settings, TURNS)
        write_json(project / "api" / ".turnfold" / "settings.json", TURNS)
        await window.act("Choose compression model", "off")
        await window.shows(f"compress: off · {money}", "circle-slash")
        assert not (await api.call("status"))["compress"]["active"]

        await window.run("turnfold: Open Span Beside Its Original", "cli/figures.py")
        tabs = window.page.locator(".tab .label-name")
        await expect(tabs).to_contain_text(
            ["read figures.py (original)", "read figures.py (as sent)"]
        )
        await expect(window.editors.first).to_contain_text("The parts of a status report")
        await expect(window.page.locator(".statusbar")).to_contain_text("turnfold span")

        await api.kill()
        forget = [TURNFOLD, "forget", "recorded"]
        await asyncio.to_thread(subprocess.run, forget, cwd=project, check=True)
        await window.shows("compress: no session yet", "fold")
        await window.reload()
        await expect(window.editors).to_contain_text(["no longer has this text"] * 2)


async def test_folders_of_one_name_differ_and_the_bar_follows_the_work(
    vscode, spawn, home, tmp_path
):
    write_json(home / "settings.json", TURNS)
    north, south = [await agent_in(spawn, tmp_path / side / "app") for side in ("north", "south")]
    (tmp_path / "west" / "app").mkdir(parents=True)
    folders = [{"path": "north/app"}, {"path": "south/app"}, {"path": "west/app", "name": "Docs"}]
    write_json(workspace := tmp_path / "apps.code-workspace", {"folders": folders})
    async with vscode(workspace) as window:
        long = bar_text(await play(south.sidecar, "long"))
        await window.shows(f"{long} · app (south)", "fold")

        south.agent.prompt("What does `git gc` do?")
        await south.send()
        await window.shows(
            "compress: nothing folded yet · “What does git gc do?” · app (south)", "fold"
        )
        await south.sidecar.call("onSessionEnd", sessionId="s")
        await window.shows(f"{long} · app (south)", "fold")

        text = await north.fold()
        await south.sidecar.call("onSessionEnd", sessionId="long")
        await window.shows(f"{text} · app (north)", "fold")
        await window.act("Choose folder")
        names = window.choices.locator(".label-name")
        await expect(names).to_have_text(["app (north)", "app (south)", "Docs"])

        await window.page.keyboard.press("Escape")
        for agent in (north, south):
            await agent.sidecar.kill()
        for file in home.glob("store.sqlite3*"):
            file.unlink()
        await window.shows("compress: no session yet · app (north)", "fold")
