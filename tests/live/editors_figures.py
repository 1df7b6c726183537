"""Prints the status bar's delay and a watcher's load, and takes light and dark screenshots.

python -m tests.live.editors_figures SCREENSHOT_FOLDER
"""

import asyncio
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.async_api import expect

from tests.live import code_server
from tests.live.editing import Conversation, bar_text, environment, play, write_json
from tests.sidecar import Sidecar

FOLDS = 20
IDLE_SECONDS = 60
PICTURED_SIZES = ((330, 1000), (1200, 780))


async def measure_delay(window, sidecar):
    await sidecar.call("setStrategy", strategy="turns")
    conversation, delays = Conversation(sidecar), []
    await expect(window.item).to_contain_text(await conversation.fold())
    item = await window.item.element_handle()
    for fold in range(FOLDS):
        await asyncio.sleep(fold / FOLDS)  # samples every phase of the sidecar's watch
        started = time.monotonic()
        text = await conversation.fold(1)
        await window.page.wait_for_function(
            "([item, text]) => item.textContent.includes(text)", arg=[item, text]
        )
        delays.append(time.monotonic() - started)
    print(
        f"turn to status bar: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s"
    )


async def measure_idling(window):
    [watcher] = window.sidecars
    watcher.cpu_percent()
    await asyncio.sleep(IDLE_SECONDS)
    print(f"idle: {watcher.cpu_percent()}% of a core, {watcher.memory_info().rss / 1e6:.0f} MB")


async def take_screenshots(window, sidecar, folder):
    await window.shows(bar_text(await play(sidecar, "pictured", agent="pi")), "fold")
    await window.run("View: Toggle Primary Side Bar Visibility")
    await window.act("Show session")
    await expect(window.view.locator("figcaption")).to_be_visible()
    for theme in ("light", "dark"):
        await expect(window.view.locator(f"body.vscode-{theme}")).to_be_visible()
        for width, height in PICTURED_SIZES:
            await window.fit_view(width, height)
            await window.page.screenshot(path=folder / f"{theme}-{width}.png")
        await expect(await window.tooltip()).to_have_css("opacity", "1")
        await window.page.screenshot(path=folder / f"{theme}-tooltip.png", animations="disabled")
        await window.run("Preferences: Toggle between Light/Dark Themes")


async def main(scratch, screenshots):
    home, project = scratch / "home", scratch / "my-fork"
    os.environ["TURNFOLD_HOME"] = str(home)
    write_json(home / "settings.json", {"compress": {"model": "builtin"}})
    (project / ".git").mkdir(parents=True)
    programs = shutil.which("code-server"), shutil.which("chromium")
    extensions = code_server.install(programs[0], scratch, code_server.build_vsix())
    async with code_server.opened(
        *programs, extensions, environment(scratch, home), project
    ) as window:
        await (sidecar := Sidecar()).begin(project, {})
        await take_screenshots(window, sidecar, screenshots)
        await measure_delay(window, sidecar)
        await measure_idling(window)
        await sidecar.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder), Path(sys.argv[1])))
