import asyncio

import pytest

from tests.providers import Failure, Reply
from turnfold_core.models import http
from turnfold_core.models.http import Http, ModelError

QUESTION = {"model": "mock", "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
async def post(provider):
    client, url = Http(), f"{provider.url}/v1/chat/completions"
    yield lambda headers=(), seconds=60: client.post(url, dict(headers), QUESTION, seconds=seconds)
    await client.close()


async def test_a_passing_failure_is_tried_again_after_a_growing_wait(provider, post, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(http.asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    provider.script(Failure(529), Reply(cut=1), Reply("at last"))
    assert "at last" in await post()
    assert waits == [0.5, 1]


async def test_a_call_that_timed_out_is_not_paid_for_twice(provider, post):
    provider.respond = lambda request: Reply(delay=30)
    with pytest.raises(ModelError, match=r"no answer within 0\.2 s"):
        await post(seconds=0.2)
    assert len(provider.requests) <= 1


@pytest.mark.parametrize("key", ["secret\r\nX-Injected: 1", "sécret"])
async def test_a_key_that_http_forbids_is_neither_sent_nor_quoted(provider, post, key):
    with pytest.raises(ModelError, match=r"^a key or header holds characters that HTTP forbids$"):
        await post({"authorization": key})
    assert not provider.requests
