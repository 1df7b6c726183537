"""A change to one of the user's files, worked out before anything is written."""

from dataclasses import dataclass
from pathlib import Path

from turnfold.agents.documents import CannotConnect
from turnfold_core.settings import files


@dataclass(frozen=True)
class Change:
    path: Path
    text: str | None  # none deletes the file
    summary: str = ""  # none for turnfold's own bookkeeping

    def apply(self) -> None:
        try:
            if self.text is None:
                self.path.unlink()
            else:
                target = self.path.resolve()  # a link into someone's dotfiles stays a link
                target.parent.mkdir(parents=True, exist_ok=True)
                files.write(target, self.text)
        except OSError as error:
            raise CannotConnect(f"{self.path} cannot be written: {error.strerror}") from error


@dataclass
class Work:
    """All that one run of `setup` will do."""

    changes: list[Change]
    remark: str = ""  # for the user to read before agreeing

    def summary(self) -> list[str]:
        return [f"{change.path}: {change.summary}" for change in self.changes if change.summary]

    def apply(self) -> None:
        for change in self.changes:
            change.apply()
