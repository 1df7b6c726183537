import re

import pytest

from tests.cli.made_up import source

RAW = "\x1b]0;title\x07 \ud83d\r\n"


def test_a_pipe_gets_the_exact_original_page_by_page(turnfold, converse):
    form = converse(extra=RAW)[0].id
    pages = [turnfold("recall", form)]
    while more := re.search(r"--offset (\d+)", pages[-1].stderr):
        pages.append(turnfold("recall", "--id", form, "--offset", more[1]))
    whole = turnfold("recall", form, "--all")
    assert len(pages) > 1 and b"".join(page.stdout_bytes for page in pages) == whole.stdout_bytes
    assert (RAW + source("s1part0", 300)).encode(errors="surrogatepass") in whole.stdout_bytes


def test_a_terminal_gets_no_escape_sequence(on_terminal, converse):
    screen = on_terminal("recall", converse(extra=RAW)[0].id)
    assert "\\x1b]0;title\\x07" in screen and "\x1b" not in screen


def test_words_find_the_form_that_holds_them(turnfold, converse):
    form = converse(extra=RAW)[1].id
    found = turnfold("recall", "def", "s1part1_0").stdout
    assert found.startswith(f"id {form}, offset ") and "\x1b" not in found
    assert form in turnfold("recall", "--query", "s1part1_7", "--json").json["text"]


def test_recall_works_where_the_store_cannot_be_written(turnfold, converse, home):
    form = converse()[0].id
    (home / "store.lock").unlink(missing_ok=True)
    (home / "store.lock").mkdir()  # stops a writer, even as root
    before = (home / "store.sqlite3").read_bytes()
    result = turnfold("recall", form, "--all")
    assert "s1part0_299" in result.stdout and not result.stderr
    assert form in turnfold("recall", "s1part0_7").stdout
    assert (home / "store.sqlite3").read_bytes() == before


def test_recall_stays_within_the_project(turnfold, converse, tmp_path):
    (tmp_path / "other" / ".git").mkdir(parents=True)
    form = converse(folder=tmp_path / "other")[0].id
    assert "keeps no original" in turnfold("recall", form, status=1).stderr
    assert "part0_0" in turnfold("recall", form, "--project", tmp_path / "other").stdout


@pytest.mark.parametrize(
    "arguments",
    [["recall"], ["recall", "a", "--id", "b"], ["forget"], ["forget", ""], ["forget", "--all"]],
)
def test_an_unclear_wish_is_refused_and_nothing_is_lost(turnfold, converse, arguments):
    converse(turns=1)
    turnfold(*arguments, status=2)
    assert turnfold("status", "--json").json["sessions"]


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_forget_leaves_no_byte_of_the_session_and_spares_the_others(turnfold, converse, home):
    debugging = {"compaction": {"logProviderPayloads": True}}
    converse("secret", settings=debugging)
    kept = converse("public", settings=debugging)[0].id
    assert b"secretpart0" in everything_in(home / "artifacts")
    assert turnfold("forget", "sec").stdout == "Deleted 1 session and 5 debugging files.\n"
    assert b"secretpart" not in everything_in(home)
    assert b"publicpart0" in everything_in(home / "artifacts")
    assert "publicpart0" in turnfold("recall", kept).stdout


def test_forget_all_covers_every_project_but_not_a_hosts_files(
    turnfold, converse, settings, tmp_path, home
):
    theirs = tmp_path / "shared" / "sessions" / "s1" / "notes" / "theirs.json"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("{}")
    root = str(tmp_path / "shared")
    settings({"compaction": {"logProviderPayloads": True, "artifactRoot": root}})
    (tmp_path / "other" / ".git").mkdir(parents=True)
    converse()
    converse("s2", folder=tmp_path / "other")
    assert turnfold("forget", "--all", "--yes", "--json").json == {"sessions": 2, "files": 10}
    assert everything_in(tmp_path / "shared") == b"{}" and b"part0" not in everything_in(home)


def test_forget_does_not_claim_what_it_could_not_delete(turnfold, converse, home):
    converse()
    (home / "store.lock").unlink(missing_ok=True)
    (home / "store.lock").mkdir()
    assert "may still hold the session" in turnfold("forget", "s1", status=1).stderr


def test_a_session_that_status_lists_from_below_can_be_read_and_forgotten(
    turnfold, converse, project
):
    (project / "vendored" / ".git").mkdir(parents=True)
    [span, *_] = converse("nested", folder=project / "vendored")
    assert span.id in turnfold("explain").words
    assert "nestedpart0_0" in turnfold("recall", span.id).stdout
    assert "Deleted 1 session" in turnfold("forget", "nes").words
    assert turnfold("status", "--json").json["sessions"] == []
