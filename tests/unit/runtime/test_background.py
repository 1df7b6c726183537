import asyncio

from turnfold_core.runtime.background import Background, Chores


async def test_a_chore_that_fails_does_not_cost_the_others(caplog):
    background, done = Background(), []
    background.later(lambda: 1 / 0)
    background.later(lambda: done.append("status"))
    await background.close()
    assert done == ["status"] and "ZeroDivisionError" in caplog.text


async def test_spaced_chores_wait_for_each_other_but_the_first_does_not():
    chores, done = Chores(spacing=3600), asyncio.Queue()
    chores.add(lambda: done.put_nowait("first"))
    assert await done.get() == "first"
    chores.add(lambda: done.put_nowait("second"))
    await asyncio.sleep(0.02)
    assert done.empty()
    chores.run()
    assert done.get_nowait() == "second"


async def test_nothing_starts_once_it_is_closed():
    background = Background()
    await background.close()
    await asyncio.wait([task := background.start(asyncio.sleep(0))])
    assert task.cancelled()
