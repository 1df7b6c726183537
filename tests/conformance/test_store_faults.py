"""Whatever happens to the store, requests keep flowing and nothing acknowledged is lost."""

import json
import random
import re
import shutil
import sqlite3
import stat
import subprocess
import time
from contextlib import closing

import pytest
from pygls.exceptions import JsonRpcInvalidParams

from tests.conformance.bench import CHAT, NOTE, conversation, output, text_of, until, work
from tests.conformance.forked import Forked
from tests.providers import Agent
from tests.sidecar import BUILTIN, COMMAND, Sidecar

EAGER = {
    "compress": {"model": "builtin", "strategy": "turns", "keepTurns": 0, "minSpanTokens": 100}
}
COMPLAINTS = ("window/showMessage", "window/logMessage")


def ask(sidecar, request_id, topic):
    agent = Agent(CHAT)
    work(agent, topic, output(topic, 60))
    agent.prompt("What next?")
    sidecar.send(request_id, "transformRequest", sessionId=topic, api=CHAT, body=agent.body())


def is_folded(sidecar, request_id, topic):
    ask(sidecar, request_id, topic)
    return sidecar.result(request_id)["changed"]


def stored_forms(home):
    with closing(sqlite3.connect(home / "store.sqlite3")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return {key[:10] for (key,) in store.execute("SELECT key FROM forms")}


def acknowledged(sidecar):
    entries = {added["entry"]["id"] for added in sidecar.notices("entryAdded")}
    return entries | set(
        re.findall(r"left out .{1,40}? id ([0-9a-f]{10})", json.dumps(sidecar.received))
    )


@pytest.fixture
def fork(home):
    started = []

    def start(folder=home):
        started.append(Forked(folder, EAGER))
        return started[-1]

    yield start
    for sidecar in started:
        sidecar._process.kill()


def test_no_acknowledged_form_is_lost_to_200_kills(tmp_path):
    moments, total = random.Random(9), 0
    for store in range(20):  # some kills must fall while a store is being made
        home, forms = tmp_path / str(store), set()
        for life in range(10):
            sidecar = Forked(home, EAGER)
            for n in range(1, 4):
                ask(sidecar, n, f"{store} {life} {n}")
            for _ in range(moments.randint(1, 1 if life < 2 else 5)):
                sidecar.read()
            time.sleep(moments.uniform(0, 0.02 if life < 2 else 0.004))
            sidecar.kill()
            forms |= acknowledged(sidecar)
            assert not sidecar.notices(*COMPLAINTS)
        assert forms <= stored_forms(home)
        total += len(forms)
    assert total > 100


def test_eight_sidecars_share_one_new_store(home, fork):
    sidecars = [fork() for _ in range(8)]
    for n in range(1, 11):
        for number, sidecar in enumerate(sidecars):
            ask(sidecar, n, f"own {number} {n}" if n % 2 else f"shared {n}")
    for n in range(1, 11):
        results = [sidecar.result(n) for sidecar in sidecars]
        assert all(result["changed"] for result in results)
        assert len({text_of(result["body"]) for result in results}) == (8 if n % 2 else 1)
    assert not [notice for sidecar in sidecars for notice in sidecar.notices(*COMPLAINTS)]
    assert len(stored_forms(home)) == 8 * 5 + 5
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.iterdir()} == {0o600}
    assert stat.S_IMODE(home.stat().st_mode) == 0o700


def filled_store(home, fork):
    sidecar = fork()
    assert is_folded(sidecar, 1, "earlier")
    sidecar.kill()
    stored_forms(home)  # as the last to close it, this empties the write-ahead log
    return home / "store.sqlite3"


@pytest.mark.parametrize("intact", [0, 4096], ids=["header", "pages"])
def test_a_corrupt_store_is_set_aside_and_never_deleted(home, fork, intact):
    store = filled_store(home, fork)
    good = store.read_bytes()
    store.write_bytes(damaged := good[:intact] + random.Random(1).randbytes(len(good) - intact))
    first, second = fork(), fork()
    assert is_folded(first, 1, "one") and is_folded(second, 1, "other")
    (aside,) = [path for path in home.glob("*.corrupt-*") if path.name[-1].isdigit()]
    assert aside.read_bytes() == damaged
    (warning,) = first.notices(*COMPLAINTS) + second.notices(*COMPLAINTS)
    assert aside.name in warning["message"]
    assert len(stored_forms(home)) == 2


def test_a_store_that_is_deleted_under_a_sidecar_begins_again(home, fork):
    sidecar = fork()
    assert is_folded(sidecar, 1, "before")
    sidecar.send(2, "status")
    sidecar.result(2)
    shutil.rmtree(home)
    assert is_folded(sidecar, 3, "after")
    assert len(stored_forms(home)) == 1


def test_a_newer_format_is_left_untouched(home, fork):
    store = filled_store(home, fork)
    with closing(sqlite3.connect(store)) as newer:
        newer.execute("PRAGMA user_version = 999")
    before, sidecar = store.read_bytes(), fork()
    assert is_folded(sidecar, 1, "later")
    (warning,) = sidecar.notices(*COMPLAINTS)
    sidecar.kill()
    assert "newer turnfold" in warning["message"]
    assert store.read_bytes() == before and not list(home.glob("*corrupt*"))


def test_a_home_that_cannot_be_made(tmp_path, fork):
    (tmp_path / "file").touch()
    sidecar = fork(tmp_path / "file" / "home")
    assert is_folded(sidecar, 1, "homeless")
    assert len(sidecar.notices(*COMPLAINTS)) == 1


@pytest.fixture
async def mounted(home, project):
    """Starts a sidecar that alone sees `home` mounted this way. File modes would not stop root."""
    sidecar = Sidecar()

    async def start(mount, settings):
        script = ["unshare", "-rm", "sh", "-c", f'mount {mount} "$0" && exec "$@"', str(home)]
        if not shutil.which("unshare") or subprocess.run([*script, "true"]).returncode:
            pytest.skip("needs a mount namespace")
        await sidecar.begin(project, {"settings": settings}, [*script, *COMMAND])
        return sidecar

    yield start
    if sidecar._server:
        await sidecar.kill()


async def test_a_read_only_home_still_gives_the_views_that_were_sent(home, fork, mounted):
    filled_store(home, fork)
    sidecar = await mounted('--bind -o ro "$0"', BUILTIN)
    agent = Agent(CHAT)
    work(agent, "earlier", output("earlier", 60))
    agent.prompt("What next?")
    assert (await sidecar.transform(agent))["changed"]  # inside the keep window, so it was stored
    assert (await sidecar.transform(conversation("new")))["changed"]
    with pytest.raises(JsonRpcInvalidParams, match="Read-only file system"):
        await sidecar.call("setCompressionModel", model="off")
    assert len(sidecar.warnings) == 1 and not sidecar.notices["window/logMessage"]


async def test_a_disk_that_fills_up(home, mounted):
    home.mkdir()
    sidecar = await mounted("-t tmpfs -o size=600k small", BUILTIN)
    first = await sidecar.transform(conversation("disk 0"))
    assert not sidecar.warnings
    for n in range(1, 12):
        assert (await sidecar.transform(conversation(f"disk {n}")))["changed"]
    assert (await sidecar.transform(conversation("disk 0")))["body"] == first["body"]
    (warning,) = sidecar.warnings
    assert "full" in warning and (await sidecar.call("status"))["warning"] == warning
    assert not sidecar.notices["window/logMessage"]


@pytest.mark.asyncio(loop_scope="session")
async def test_a_store_that_another_process_holds_loses_no_paid_form(bench):
    bench.configure()
    agent = bench.conversation()
    with closing(sqlite3.connect(bench.home / "store.sqlite3", isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        await bench.send(agent)
        await until(lambda: bench.calls and bench.calls[0].status)
        for _ in range(3):
            assert (await bench.send(agent))["body"] == agent.body()
    await bench.end_turn()
    assert NOTE in text_of((await bench.send(agent))["body"])
    assert sum(f"{bench.session} 0" in call.raw.decode() for call in bench.calls) == 1
    await until(lambda: bench.notices["statusChanged"][-1]["compress"]["spans"])
