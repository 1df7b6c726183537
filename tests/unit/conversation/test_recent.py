import time

import pytest

from turnfold_core.conversation.recent import Recent


@pytest.mark.parametrize(("size", "kept"), [(1, 64), (8 << 20, 8), (1 << 30, 6)])
def test_as_many_are_kept_as_fit(size, kept):
    recent = Recent()
    dropped = [value for n in range(100) for value in recent.use(n, n, size)]
    assert dropped == list(range(100 - kept))
    assert list(recent.newest_first()) == list(reversed(range(100 - kept, 100)))


def test_idle_ones_go_except_the_last_few(monkeypatch):
    recent, later = Recent(), time.monotonic() + 3600
    for n in range(10):
        recent.use(n, n, 1)
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert recent.use(0, 0, 1) == [1, 2, 3, 4]
