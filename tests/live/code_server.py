"""A real VS Code: the packaged extension in code-server, driven through headless Chromium."""

import contextlib
import os
import re
import signal
import subprocess
import zipfile
from pathlib import Path
from urllib.parse import urlencode

from playwright.async_api import async_playwright, expect

from tests.live.editing import PATIENCE_SECONDS, eventually, sidecars_under, write_json

EXTENSION = Path(__file__).parents[2] / "vscode-extension"
SETTINGS = {
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "remote.autoForwardPorts": False,
    "security.workspace.trust.startupPrompt": "never",
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
}
_SERVER_FLAGS = ["--auth=none", "--disable-telemetry", "--disable-update-check"]
_ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
# Without VSCODE_CLI, extensions get a login shell's PATH instead of ours.
_SERVER_ENV = {"EXTENSIONS_GALLERY": "{}", "VSCODE_CLI": "1"}

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


def build_vsix():
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]
    for command in (install, ["npm", "run", "package"]):
        subprocess.run(command, cwd=EXTENSION, check=True)
    return EXTENSION / "turnfold.vsix"


def zip_vsix(folder, vsix):
    with zipfile.ZipFile(vsix, "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"extension/{file.name}")
    return vsix


def install(code_server, scratch, *packages):
    """Returns the folder of installed extensions."""
    folders = [f"--user-data-dir={scratch / 'data'}", f"--extensions-dir={scratch / 'extensions'}"]
    flags = [f"--install-extension={package}" for package in packages]
    env = {"HOME": str(scratch), "PATH": os.environ["PATH"], **_SERVER_ENV}
    subprocess.run([code_server, *folders, *flags], env=env, check=True)
    return scratch / "extensions"


@contextlib.asynccontextmanager
async def opened(code_server, chromium, extensions, env, target, *, trusted=True):
    """Opens a folder or a `.code-workspace` file. `env` names the scratch home."""
    data = Path(env["HOME"], "vscode")
    write_json(data / "User" / "settings.json", SETTINGS)
    command = [code_server, f"--user-data-dir={data}", f"--extensions-dir={extensions}"]
    command += ["--bind-addr=127.0.0.1:0", *_SERVER_FLAGS]
    command += ["--disable-workspace-trust"] if trusted else []
    with (log := data / "server.log").open("w") as output:
        server = subprocess.Popen(
            command, env=env | _SERVER_ENV, stdout=output, stderr=output, start_new_session=True
        )
    try:
        url = await eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+/", log.read_text()))
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(
                executable_path=chromium, args=["--disable-gpu", _ONLY_LOOPBACK], env=env
            )
            page = await browser.new_page(viewport={"width": 1000, "height": 640}, locale="en-US")
            page.set_default_timeout(PATIENCE_SECONDS * 1000)
            query = {"folder" if target.is_dir() else "workspace": target}
            await page.goto(f"{url[0]}?{urlencode(query)}")
            window = Window(page, server.pid, data)
            await window.item.wait_for()
            yield window
    finally:
        os.killpg(server.pid, signal.SIGKILL)  # the launcher's children would outlive it
        server.wait()


class Window:
    def __init__(self, page, server_id, data):
        self.page, self._server_id, self._data = page, server_id, data
        self.item = page.locator('[id="turnfold.turnfold.status"]')
        self.choices = page.locator(".quick-input-list .monaco-list-row")
        self.notifications = page.locator(".notification-toast .notification-list-item-message")
        self.editors = page.locator(".editor-instance .view-lines")
        self.view = page.frame_locator("iframe.webview").frame_locator("#active-frame")

    @property
    def sidecars(self):
        return sidecars_under(self._server_id)

    def configure(self, settings):
        """Changes the settings of the machine that the extension runs on."""
        write_json(self._data / "Machine" / "settings.json", settings)

    async def shows(self, text, icon):
        await expect(self.item).to_have_text(text)
        await expect(self.item.locator(f".codicon-{icon}")).to_be_visible()

    async def pick(self, *labels):
        """Walks through a series of pickers."""
        for label in labels:
            name = self.page.locator(".label-name", has_text=label)
            await self.choices.filter(has=name).first.click()

    async def act(self, *labels):
        await self.item.click()
        await self.pick(*labels)

    async def run(self, command, *labels):
        await self.page.keyboard.press("F1")
        await self.page.locator(".quick-input-box input").fill(f">{command}")
        await self.pick(command, *labels)

    async def reload(self):
        async with self.page.expect_navigation():
            await self.run("Developer: Reload Window")
        await self.item.wait_for()

    async def fit_view(self, width, height):
        """Sizes the window so that the session view is that wide."""
        for _ in range(2):  # the side bar gives way in a narrow window
            inner = await self.view.locator("body").evaluate("() => innerWidth")
            outer = self.page.viewport_size["width"] + width - inner
            await self.page.set_viewport_size({"width": outer, "height": height})
            await self.page.wait_for_timeout(500)

    async def tooltip(self):
        await self.page.mouse.move(0, 0)
        await self.item.hover()
        return self.page.locator(".workbench-hover")
