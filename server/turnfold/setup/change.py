"""A change to one of the user's files, worked out before anything is written."""

from dataclasses import dataclass
from pathlib import Path

from turnfold_core.protocol import UserError
from turnfold_core.settings import files


@dataclass(frozen=True)
class Change:
    path: Path
    text: str | None  # none deletes the file
    summary: str

    def apply(self) -> None:
        try:
            if self.text is None:
                self.path.unlink()
            else:
                target = self.path.resolve()  # a link into someone's dotfiles stays a link
                target.parent.mkdir(parents=True, exist_ok=True)
                files.write(target, self.text)
        except OSError as error:
            raise UserError(f"{self.path} cannot be written: {error.strerror}") from error


def read(path: Path) -> str:
    """With its line endings as they are. A missing file is empty."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path} cannot be read: {error}") from error
