"""Takes back every setup on this machine."""

import shutil
from functools import partial
from pathlib import Path

from turnfold.agents import AGENTS, CONFIGURABLE, outgrown
from turnfold.agents.edits import SetupRecord
from turnfold.service.control import Service
from turnfold.setup.change import Work
from turnfold.setup.connection import Disconnecting
from turnfold.setup.plugins import HOSTS, Plugin
from turnfold.setup.rewriting import Rewriter
from turnfold_core.protocol import UserError
from turnfold_core.runtime import paths


def removal(host: str) -> Work:
    """Undoes one agent's setup, and first names the sessions that would not survive that."""
    agent = CONFIGURABLE.get(host)
    work = Disconnecting(agent) if agent else Work(Plugin(host).remove())
    work.remark = "\n".join(outgrown.of_agent(AGENTS[host]))
    return work


class Uninstalling(Work):
    """One agent's unreadable file does not hold up the others. It is listed in `failures`."""

    def __init__(self) -> None:
        super().__init__([])
        self._service, self.failures = Service.shared(), list[str]()
        served = plan.folders() if (plan := self._service.plan()) else set()
        elsewhere = sorted(served - {agent.folder() for agent in CONFIGURABLE.values()})
        removals = [partial(removal, host) for host in (*CONFIGURABLE, *HOSTS)]
        for work_out in (*removals, *(partial(self._removal_in, one) for one in elsewhere)):
            try:
                work = work_out()
            except (OSError, UserError) as error:
                self.failures.append(str(error))
            else:
                self.changes += work.changes
                self.remark = "\n".join(filter(None, [self.remark, work.remark]))

    def summary(self) -> list[str]:
        stopping = f"{self._service.folder}: stop the proxy, and delete its files"
        return super().summary() + [stopping] * self._stops_proxy()

    def apply(self) -> None:
        super().apply()
        if self._stops_proxy():
            self._service.stop()
            self._service.delete()

    def _stops_proxy(self) -> bool:
        """Not while an agent may still be pointed at it."""
        return self._service.folder.exists() and not self.failures

    def _removal_in(self, folder: Path) -> Work:
        """For an agent that was set up with another CLAUDE_CONFIG_DIR or CODEX_HOME."""
        record = SetupRecord.read(folder)
        return Work(Rewriter(folder, self._service, record.undo).changes(None) if record else [])


def stored_data() -> list[Path]:
    """Lists what turnfold keeps of conversations. Its folder may hold the user's settings too."""
    folder = paths.state_folder()
    store_files = folder.glob(f"{paths.store().name}*")  # with its log, and copies set aside
    return sorted([*store_files, *filter(Path.exists, [folder / "artifacts"])])


def delete_stored_data() -> None:
    for path in stored_data():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
