"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal

from turnfold_core.protocol import Wire
from turnfold_core.runtime.masking import mask

Level = Literal["ok", "note", "problem"]


class Finding(Wire):
    level: Level
    topic: str
    text: str
    fix: str | None = None


@dataclass(frozen=True)
class Topic:
    name: str

    def ok(self, text: str) -> Finding:
        return self._finding("ok", text, None)

    def note(self, text: str, fix: str | None = None) -> Finding:
        return self._finding("note", text, fix)

    def problem(self, text: str, fix: str) -> Finding:
        return self._finding("problem", text, fix)

    def _finding(self, level: Level, text: str, fix: str | None) -> Finding:
        return Finding(level=level, topic=self.name, text=mask(text), fix=fix)
