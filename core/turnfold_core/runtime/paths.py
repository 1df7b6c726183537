"""Where turnfold's files live."""

import os
from pathlib import Path

import platformdirs


def _home() -> Path | None:
    home = os.environ.get("TURNFOLD_HOME")
    return Path(home).expanduser().absolute() if home else None


def global_settings() -> Path:
    return (_home() or platformdirs.user_config_path("turnfold", appauthor=False)) / "settings.json"


def project_settings(root: Path) -> Path:
    return root / ".turnfold" / "settings.json"


def state_folder() -> Path:
    return _home() or platformdirs.user_state_path("turnfold", appauthor=False)


def last_good_settings() -> Path:
    return state_folder() / "last-good-settings"


def store() -> Path:
    return state_folder() / "store.sqlite3"


def project_root(folder: Path) -> Path:
    """The nearest folder with a repository or our settings, so that a subfolder is not apart.

    The search stops short of the home folder, where a repository of dotfiles would make one
    project of every folder below it.
    """
    folder, home = folder.resolve(), Path(os.path.expanduser("~")).resolve()  # noqa: PTH111
    marked = (
        candidate
        for candidate in (folder, *folder.parents)
        if not home.is_relative_to(candidate)
        if os.path.exists(candidate / ".git") or os.path.exists(project_settings(candidate))  # noqa: PTH110
    )
    return next(marked, folder)
