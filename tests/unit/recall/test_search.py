"""What recall's search finds, in which order, and what it says of each hit."""

import re
import time
from contextlib import closing

import pytest

from tests.providers import Agent
from tests.unit.folding.running import CHAT, running, source
from turnfold_core.conversation.body import Body
from turnfold_core.folding.recall import HITS_PER_PAGE, Recall
from turnfold_core.formats import APIS
from turnfold_core.formats.request import Request
from turnfold_core.protocol import RecallParams
from turnfold_core.store import Store
from turnfold_core.store.originals import Original


def history(*prompts):
    """A finished turn with one result for each prompt but the last. Turn n's result is 4n-1."""
    agent = Agent(CHAT)
    for prompt in prompts[:-1]:
        agent.prompt(prompt)
        agent.step("read", {"path": prompt}, f"all about {prompt}")
        agent.answer("Done.")
    agent.prompt(prompts[-1])
    return Request.read(APIS[CHAT], Body.of(agent.body()))


class Archive:
    def __init__(self, store):
        self.store, self.count = store, 0

    def keep(self, text, session="mine", call="Read a.py", conversation=None, stop=1):
        self.count += 1
        original = Original(f"{self.count:010x}", call, stop, lambda: text)
        self.store.originals.keep(session, conversation or history("Begin."), [original])
        return original.span_id

    def search(self, query, asker="mine", offset=0, read_only=False):
        params = RecallParams(query=query, session_id=asker, offset=offset)
        return Recall(self.store, read_only=read_only)(params).text

    def found(self, *arguments, **options):
        return re.findall(r"(?m)^id (\w+), offset", self.search(*arguments, **options))


@pytest.fixture
def archive():
    store = Store(None, "/project", pytest.fail)
    with closing(store.database):
        yield Archive(store)


def test_the_exact_phrase_comes_first_even_from_another_session(archive):
    exact = archive.keep("x = 1\n" * 500 + "def fold(view):", session="other")
    adjacent = archive.keep("def _fold(): fold, fold")
    apart = [archive.keep(f"def f{n}(): return fold if fold else def_") for n in range(3)]
    found = archive.found("def fold")
    assert found[:2] == [exact, adjacent]
    assert sorted(found[2:]) == apart
    assert "def fold(view):" in archive.search("def fold").split("\nid ")[0]


@pytest.mark.parametrize("query", ["拒否", "数据库", "库", "redis", "サーバー 拒否", "数据库拒否"])
def test_words_are_found_inside_chinese_and_japanese_beside_hits_that_stand_alone(archive, query):
    inside = archive.keep("使用Redis连接数据库失败。サーバーに接続が拒否されました")
    alone = archive.keep("拒否 数据库 库 redis サーバー")
    archive.keep("据说这是别的事情")
    assert sorted(archive.found(query)) == [inside, alone]


def test_the_asking_session_comes_first(archive):
    mine = archive.keep("a long log\n" * 200 + "timeout")
    theirs = archive.keep("timeout timeout", session="other")
    assert archive.found("timeout") == [mine, theirs]
    assert archive.found("timeout", asker="other") == [theirs, mine]


def test_an_asker_that_gives_no_id_is_the_session_that_made_the_last_request(archive):
    mine = archive.keep("a long log\n" * 200 + "timeout")
    theirs = archive.keep("timeout timeout", session="other")
    archive.store.sessions.touch("mine")
    assert archive.found("timeout", asker=None) == [mine, theirs]
    assert "this session" not in archive.search("timeout", asker=None)


def test_each_hit_shows_its_session_date_and_call(archive, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: time.mktime((2026, 3, 4, 12, 0, 0, 0, 0, -1)))
    mine = archive.keep("exit 137", call="Bash\n  make \x1b[2Jtest")
    theirs = archive.keep("exit 137 again", session="019ddd6f-3680-7aa1")
    headings = re.findall(r"(?m)^id .*", archive.search("137"))
    assert re.fullmatch(
        rf"id {mine}, offset 0: this session · 2026-03-04 · Bash make [^\x1b]*test", headings[0]
    )
    assert headings[1] == f"id {theirs}, offset 0: session 019ddd6f-3680 · 2026-03-04 · Read a.py"


def test_a_text_that_was_folded_many_times_is_one_hit_and_every_id_recalls_it(archive):
    ids = [archive.keep("the same file", session) for session in ("mine", "mine", "other")]
    assert archive.found("same") == [ids[1]]
    for span_id in ids:
        assert Recall(archive.store)(RecallParams(id=span_id)).text == "the same file"


def test_pages_neither_repeat_nor_skip_a_hit(archive):
    ids = [archive.keep(f"alpha beta {n}") for n in range(HITS_PER_PAGE + 2)]
    for n in range(3 * HITS_PER_PAGE):
        archive.keep(f"only alpha {n}")
    pages = [archive.found("beta alpha", offset=n * HITS_PER_PAGE) for n in range(3)]
    assert sorted(pages[0] + pages[1]) == ids and not pages[2]


def test_a_reader_that_cannot_index_finds_what_is_not_indexed_yet(archive):
    indexed = archive.keep("Connection refused")
    archive.store.originals.index()
    fresh = archive.keep("refused: no CONNECTION")
    assert archive.found("connection refused", read_only=True) == [indexed, fresh]


@pytest.mark.parametrize("query", ["->", "anziba", '"zanzibar', "\ud83d", "zanzibar\0", "NOT ->"])
def test_punctuation_and_parts_of_words_are_found(archive, query):
    wanted = archive.keep('not a -> "zanzibar" \\ud83d')
    archive.keep("something else")
    assert archive.found(query) == [wanted]


def test_steps_that_share_an_id_are_read_in_order_and_a_hit_points_into_them(archive):
    texts = ["first " * 100, "second " * 100, "x " * 200 + "needle"]
    steps = [Original("a" * 10, "", 1, lambda t=text: t, at) for at, text in enumerate(texts)]
    archive.store.originals.keep("mine", history("Begin."), steps[::-1])
    again = [step._replace(text=pytest.fail) for step in steps]
    archive.store.originals.keep("mine", history("Begin."), again)
    whole = Recall(archive.store)(RecallParams(id="a" * 10)).text
    assert whole == "\n\n".join(texts)
    heading, excerpt = archive.search("needle").split("\n")
    assert whole[int(re.search(r"offset (\d+)", heading)[1]) :] == excerpt


def abandoned(archive):
    return re.findall(r"(?m)^id .*abandoned.*\nall about (\w+)", archive.search("about"))


@pytest.fixture
def first_try(archive):
    conversation = history("plan", "sqlite", "indexes", "next")
    for turn, topic in enumerate(("plan", "sqlite", "indexes"), 1):
        archive.keep(f"all about {topic}", conversation=conversation, stop=4 * turn - 1)
    return conversation


def test_what_the_user_rewound_is_marked_and_comes_last_until_they_go_back(archive, first_try):
    follow = archive.store.originals.follow
    follow("mine", history("plan", "postgres"), is_rewind=True)
    follow("mine", history("plan", "postgres", "a", "b", "c"), is_rewind=False)
    assert sorted(abandoned(archive)) == ["indexes", "sqlite"]
    assert archive.search("about").splitlines()[1] == "all about plan"
    follow("mine", first_try, is_rewind=False)
    assert not abandoned(archive)


def test_an_edited_history_or_another_conversation_abandons_nothing(archive, first_try):
    follow = archive.store.originals.follow
    follow("mine", history("plan", "pruned", "indexes", "next"), is_rewind=False)
    follow("mine", history("a subagent's task", "more"), is_rewind=True)
    follow("mine", history("plan", "pruned", "indexes", "instead"), is_rewind=True)
    assert not abandoned(archive)


async def test_a_rewind_in_a_live_session_marks_what_was_folded_after_it(project):
    async def work_on(topic):
        agent.prompt(f"Try {topic}.")
        await sidecar.send(agent)
        agent.step("read", {"path": f"{topic}.py"}, source(topic, 300))
        await sidecar.send(agent)
        agent.answer("Done.")

    async def heading(query):
        sidecar.engine.flush()
        found = await sidecar.engine.recall(RecallParams(query=query, session_id="s"))
        return found.text.splitlines()[0]

    agent = Agent(CHAT)
    async with running(project, keepTurns=0) as sidecar:
        await work_on("schema")
        before = list(agent.history)
        for topic in ("sqlite", "indexes"):
            await work_on(topic)
        assert "this session" in await heading("sqlite")
        assert "abandoned" not in await heading("sqlite")
        agent.history = before
        await work_on("postgres")
        assert "abandoned" in await heading("sqlite")
        assert "abandoned" not in await heading("schema")


def test_a_result_is_found_by_its_call_before_a_text_that_mentions_it(archive):
    mention = archive.keep("see src/ledger.py", call="Bash grep -r ledger")
    result = archive.keep("total = 0", call="Read src/ledger.py")
    assert archive.found("Ledger.py") == [result, mention]
