"""A clock that a test can move forward, in its own process and in those that it starts."""

import mmap
import struct
import time
from pathlib import Path

_OFFSETS = struct.Struct("dd")  # of the wall clock, and of the monotonic one


class MovableClock:
    def __init__(self, folder):
        self._folder = Path(folder)
        with (self._folder / "offsets").open("a+b") as file:
            file.truncate(_OFFSETS.size)
            self._shared = mmap.mmap(file.fileno(), _OFFSETS.size)

    def install(self, set_attribute=setattr):
        wall, monotonic = time.time, time.monotonic
        set_attribute(time, "time", lambda: wall() + _OFFSETS.unpack(self._shared)[0])
        set_attribute(time, "monotonic", lambda: monotonic() + _OFFSETS.unpack(self._shared)[1])
        return self

    @property
    def environment(self):
        """Makes a Python process follow this clock."""
        start = f"MovableClock({str(self._folder)!r}).install()\n"
        (self._folder / "sitecustomize.py").write_text(Path(__file__).read_text() + start)
        return {"PYTHONPATH": str(self._folder)}

    def advance(self, seconds, *, is_asleep=False):
        wall, monotonic = _OFFSETS.unpack(self._shared)
        _OFFSETS.pack_into(self._shared, 0, wall + seconds, monotonic + seconds * (not is_asleep))
