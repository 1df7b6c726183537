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


def store() -> Path:
    return state_folder() / "store.sqlite3"


def project_root(folder: Path) -> Path:
    """The nearest folder with a repository or our settings, so that a subfolder is not apart."""
    folder = folder.resolve()
    marked = (
        candidate
        for candidate in (folder, *folder.parents)
        if os.path.exists(candidate / ".git") or os.path.exists(project_settings(candidate))  # noqa: PTH110
    )
    return next(marked, folder)
