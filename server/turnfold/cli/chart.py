"""Charts for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.text import Text

from turnfold_core.protocol import TokenCounts
from turnfold_core.usage.status_line import short_count

_HEIGHT = 8
_WIDEST = 100
_LABEL = 6
_BAR_WIDTH = 25


@dataclass(frozen=True)
class Bar:
    """A gain to the right of an axis, or a loss to its left, among others in a range."""

    value: float
    lowest: float
    highest: float

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        block, axis = "#|" if options.ascii_only else "█│"
        below, above = max(0, -self.lowest), max(0, self.highest)
        scale = (min(options.max_width, _BAR_WIDTH) - 1) / ((below + above) or 1)
        margin = int(below * scale)
        loss, gain = (int(max(0, value) * scale) for value in (-self.value, self.value))
        yield Text.assemble(
            " " * (margin - loss), (block * loss, "red"), (axis, "dim"), (block * gain, "green")
        )

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(1, _BAR_WIDTH)


@dataclass(frozen=True)
class Chart:
    """Each call's size, before and after folding, as wide as the terminal allows."""

    calls: Sequence[TokenCounts]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        sent, folded, axis = "#.|" if options.ascii_only else "█░│"
        columns = self._columns(max(1, min(options.max_width, _WIDEST) - _LABEL - 2))
        top = max(max(call.before, call.after) for call in self.calls)
        for row in range(_HEIGHT, 0, -1):
            label = short_count(top * row // _HEIGHT) if row % (_HEIGHT // 2) == 0 else ""
            line = Text().append(f"{label:>{_LABEL}} {axis}", "dim")
            level = top * (row - 0.5) / _HEIGHT if row > 1 else 0
            for call in columns:
                if call.after > level:
                    line.append(sent, "cyan")
                else:
                    line.append(folded if call.before > level else " ", "dim")
            line.rstrip()
            yield line
        yield Text.assemble(
            (f"{'':{_LABEL}}  tokens in calls 1 to {len(self.calls):,}:  ", "dim"),
            (sent, "cyan"),
            (f" sent  {folded} folded away", "dim"),
        )

    def _columns(self, width: int) -> list[TokenCounts]:
        """Where calls must share a column, the largest stands for them."""
        count = len(self.calls)
        if count <= width:
            return [call for call in self.calls for _ in range(width // count)]
        groups = (self.calls[n * count // width : (n + 1) * count // width] for n in range(width))
        return [max(group, key=lambda call: call.before) for group in groups]
