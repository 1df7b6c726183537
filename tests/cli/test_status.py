"""What `status` says before any session, from other folders, and of sessions that differ."""


def test_before_first_use_it_says_how_to_begin(turnfold):
    words = turnfold("status").words
    assert "no session here yet: start one with `turnfold run" in words
    assert "Compression off" not in words and "choose a model" not in words


def test_in_another_folder_it_counts_the_sessions_elsewhere(turnfold, converse, tmp_path):
    converse(turns=1)
    (tmp_path / "other").mkdir()
    assert "(1 in other folders)" in turnfold("status", "--project", tmp_path / "other").words


def test_in_the_root_folder_it_shows_every_session(turnfold, converse, tmp_path):
    (tmp_path / "other").mkdir()
    converse("here", turns=1)
    converse("there", turns=1, folder=tmp_path / "other")
    status = turnfold("status", "--project", tmp_path.anchor, "--json").json
    assert {one["sessionId"] for one in status["sessions"]} == {"here", "there"}


def test_it_says_which_sessions_a_pause_leaves_folding(turnfold, converse):
    converse("first")
    converse("second")
    turnfold("pause", "first")
    assert "first: not folding (folding is paused" in turnfold("status").words
    turnfold("resume")
    turnfold("pause", "second")
    assert "first: still folding" in turnfold("status").words
