import pytest

from tests.providers import Failure


def findings(turnfold, *arguments, status=0):
    report = turnfold("doctor", "--json", *arguments, status=status).json
    return {finding["topic"]: finding for finding in report["findings"]}


def llama_server(provider, slots=2, replays=False, loses_when_pinned=False, **props):
    def template(request):
        fields = ("content", "reasoning_content") if replays else ("content",)
        return {"prompt": str([m.get(f) for m in request.body["messages"] for f in fields])}

    def completion(request):
        evaluated = 100 if loses_when_pinned and "id_slot" in request.body else 2
        return {"timings": {"prompt_n": evaluated, "cache_n": 100 - evaluated}}

    props |= {"total_slots": slots, "default_generation_settings": {"n_ctx": 4096}}
    provider.headers["Server"] = "llama.cpp"
    provider.routes |= {
        ("GET", "/props"): lambda _: props,
        ("GET", "/slots"): lambda _: [{"id": n} for n in range(slots)],
        ("POST", "/apply-template"): template,
        ("POST", "/completion"): completion,
    }


def zipping(slots):
    return {"reasoningZip": {"enabled": True, "llamaCppSlots": {"enabled": slots}}}


def test_a_fresh_setup_is_told_how_to_begin_and_no_server_is_asked(turnfold, provider):
    found = findings(turnfold)
    assert found["Model"]["level"] == "ok" and "builtin" in found["Model"]["text"]
    assert "turnfold run" in found["Sessions"]["text"]
    assert provider.requests == []


def test_another_folder_is_told_of_sessions_elsewhere(turnfold, converse, tmp_path):
    (tmp_path / "other" / ".git").mkdir(parents=True)
    converse(folder=tmp_path / "other", turns=1)
    words = turnfold("doctor").words
    assert "1 in other folders" in words and "nothing is folded" not in words


def test_folding_that_was_switched_off_is_called_off(turnfold, settings):
    settings({"compress": {"model": None}})
    assert findings(turnfold)["Model"]["text"] == "off, so nothing is folded"


def test_a_missing_key_is_a_problem_and_a_present_one_is_never_shown(
    turnfold, settings, monkeypatch
):
    settings({"compress": {"model": "anthropic/claude-haiku-4-5"}})
    assert "set ANTHROPIC_API_KEY" in findings(turnfold, status=1)["Model"]["text"]
    monkeypatch.setenv("ANTHROPIC_API_KEY", "plainsecret")
    result = turnfold("doctor")
    assert "Keys set: ANTHROPIC_API_KEY not set: OPENAI" in result.words
    assert "plainsecret" not in result.output


def test_bad_and_unknown_settings_are_named(turnfold, settings):
    settings({"compress": {"keepTurns": "two", "colour": 1}})
    result = turnfold("doctor", status=1)
    assert "compress.keepTurns is not valid" in result.words
    assert "no setting compress.colour" in result.words
    assert result.stderr == "Error: found 1 problem\n"


def test_a_store_that_is_exposed_or_unusable_is_a_problem(turnfold, home):
    assert findings(turnfold)["Store"]["level"] == "ok"
    (home / "store.sqlite3").chmod(0o644)
    assert findings(turnfold, status=1)["Store"]["fix"].startswith("chmod 600")
    (home / "store.lock").unlink(missing_ok=True)
    (home / "store.lock").mkdir()
    assert "cannot be used" in findings(turnfold, status=1)["Store"]["text"]


@pytest.mark.parametrize(("replays", "said"), [(True, "saves prompt"), (False, "no prompt tokens")])
def test_a_llama_server_is_described_without_touching_its_cache(turnfold, provider, replays, said):
    llama_server(provider, replays=replays)
    found = findings(turnfold, "--url", provider.url)
    assert "4,096 tokens a slot" in found["Server"]["text"]
    assert "2 slots" in found["Slots"]["text"] and said in found["Template"]["text"]
    assert "/completion" not in [request.path for request in provider.requests]


def test_one_slot_explains_why_zip_is_idle(turnfold, settings, provider):
    settings(zipping("auto"))
    llama_server(provider, slots=1)
    assert "zip is idle: the server has one slot" in findings(turnfold, status=1)["Slots"]["text"]


def test_the_last_sessions_reason_for_not_zipping_is_passed_on(
    turnfold, settings, provider, converse
):
    settings(zipping(False))
    converse(turns=1)
    assert "this model is not local" in findings(turnfold)["Zip"]["text"]


@pytest.mark.parametrize(("slots", "status"), [(True, 1), (False, 0)])
def test_the_cache_test_judges_the_way_that_the_settings_use(
    turnfold, settings, provider, slots, status
):
    settings(zipping(slots))
    llama_server(provider, loses_when_pinned=True)
    words = turnfold("doctor", "--cache-test", status=status).words
    assert "unpinned, a follow-up evaluated 2% again" in words
    assert " pinned, a follow-up evaluated 100% again" in words
    assert ("--no-cache-idle-slots" in words) == slots


def test_a_sleeping_server_is_left_asleep(turnfold, provider):
    llama_server(provider, is_sleeping=True)
    found = findings(turnfold, "--url", provider.url, "--cache-test", status=1)
    assert "asleep" in found["Server"]["text"]
    assert [request.path for request in provider.requests] == ["/props"]


@pytest.mark.parametrize(("code", "said"), [(401, "needs an API key"), (503, "still loading")])
def test_a_server_that_is_not_ready_is_a_problem(turnfold, provider, code, said):
    provider.headers["Server"] = "llama.cpp"
    provider.routes["GET", "/props"] = lambda _: Failure(code, {})
    assert said in findings(turnfold, "--url", provider.url, status=1)["Server"]["text"]
