"""The proxy as an HTTP intermediary."""

import asyncio
import gzip
import json
import queue
import select
import signal
import socket
import ssl
import subprocess
import sys
import threading
import zlib
from contextlib import suppress
from http.server import HTTPServer, SimpleHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer

import httpx
import pytest
import trustme
import zstandard
from click.testing import CliRunner
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.providers import Failure, Provider, Reply
from tests.proxy.conftest import running
from turnfold.cli.main import main
from turnfold.proxy import admission, model_call
from turnfold.proxy.upstream import url_for
from turnfold_core.engine import Engine
from turnfold_core.protocol import (
    InitializationOptions,
    OnResponseResult,
    StatusParams,
    TokenCounts,
    TransformRequestResult,
)

CHAT = "/v1/chat/completions"
BODY = b'{"model": "mock",  "top_p": 1.00, "messages": [{"role": "user", "content": "hi"}]}'
STREAMED = {**json.loads(BODY), "stream": True}
COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}


def raw_status(proxy, head):
    with socket.create_connection(("127.0.0.1", proxy.port), timeout=60) as connection:
        connection.sendall(f"{head}\r\nHost: localhost\r\n\r\n".encode())
        return int(connection.recv(1000).split()[1])


def test_a_request_with_nothing_to_fold_keeps_its_bytes_and_headers(proxy, upstream):
    headers = {"authorization": "Bearer dummy", "connection": "x-hop", "x-hop": "1"}
    upstream.script(Failure(429, "slow down", {"retry-after": "7"}))
    response = proxy.http.post(CHAT + "?a=b%20c", content=BODY, headers=headers)

    (request,) = upstream.requests
    assert (request.raw, request.query) == (BODY, {"a": "b c"})
    assert request.headers["authorization"] == "Bearer dummy"
    assert request.headers["host"] == upstream.url.removeprefix("http://")
    assert "x-hop" not in request.headers
    assert (response.status_code, response.headers["retry-after"]) == (429, "7")
    assert "slow down" in response.text


@pytest.mark.parametrize("body", [b"", b"[]", BODY[:-5], b"\xff", b'{"input":' + b"[" * 400])
def test_an_unreadable_body_goes_out_as_it_came(proxy, upstream, body):
    upstream.routes["POST", CHAT] = lambda request: {"ok": True}
    assert proxy.http.post(CHAT, content=body).json() == {"ok": True}
    assert upstream.requests[0].raw == body


def test_other_paths_pass_through_undecoded(proxy, upstream):
    packed = {"content-encoding": "gzip"}
    upstream.routes["PUT", "/v1/files/a b"] = lambda _: Failure(201, gzip.compress(b"made"), packed)
    response = proxy.http.put("/v1/files/a%20b", content=gzip.compress(b"data"), headers=packed)

    assert (response.status_code, response.text) == (201, "made")
    assert response.headers["content-encoding"] == "gzip"
    assert upstream.requests[0].headers["content-encoding"] == "gzip"
    assert upstream.requests[0].raw == b"data"
    assert proxy.http.get("/v1/models").json()["data"][0]["id"] == "mock"


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("https://a.test", "/v1/responses", "https://a.test/v1/responses"),
        ("https://a.test/v1/", "/v1/responses", "https://a.test/v1/responses"),
        ("https://a.test/v1", "/responses", "https://a.test/v1/responses"),
        ("https://a.test/api/v1", "/v1/responses", "https://a.test/api/v1/responses"),
        ("https://a.test/api/v1", "/api/v1/responses", "https://a.test/api/v1/responses"),
        ("https://a.test/v1", "/v1beta/models", "https://a.test/v1/v1beta/models"),
        ("https://a.test/x?version=2", "/a%2Fb?c=d", "https://a.test/x/a%2Fb?version=2&c=d"),
        ("https://a.test", "//b.test/x", "https://a.test//b.test/x"),
        ("https://a.test", "/@b.test", "https://a.test/@b.test"),
    ],
)
def test_the_path_is_appended_to_the_upstream(base, path, expected):
    path, _, query = path.encode().partition(b"?")
    assert str(url_for(base, path, query)) == expected


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_compressed_body_is_read(proxy, upstream, encoding):
    headers = {"content-encoding": encoding}
    assert proxy.http.post(CHAT, content=COMPRESSORS[encoding](BODY), headers=headers).is_success
    assert upstream.requests[0].raw == BODY
    assert "content-encoding" not in upstream.requests[0].headers

    corrupt = proxy.http.post(CHAT, content=b"not compressed", headers=headers)
    assert corrupt.status_code == 400
    assert f"not valid {encoding}" in corrupt.json()["error"]["message"]


def test_an_unknown_encoding_is_left_to_the_upstream(proxy, upstream):
    proxy.http.post(CHAT, content=b"opaque", headers={"content-encoding": "br"})
    assert (upstream.requests[0].raw, upstream.requests[0].headers["content-encoding"]) == (
        b"opaque",
        "br",
    )


def test_a_body_past_the_limit_is_refused(proxy, upstream):
    assert raw_status(proxy, f"POST {CHAT} HTTP/1.1\r\nContent-Length: {1025 << 20}") == 413
    assert upstream.requests == []


async def test_the_limit_holds_for_a_compressed_body_and_one_of_unstated_length(
    relay, provider, monkeypatch
):
    monkeypatch.setattr(admission, "BODY_LIMIT", 2 << 20)
    small = zstandard.compress(b" " * ((2 << 20) + 1))
    response = await relay.post(CHAT, content=small, headers={"content-encoding": "zstd"})
    assert (response.status_code, "2 MB" in response.text) == (413, True)

    async def megabytes():
        for _ in range(3):
            yield b" " * (1 << 20)

    assert (await relay.post(CHAT, content=megabytes())).status_code == 413
    assert provider.requests == []


async def test_the_status_warns_before_the_limit(relay, project, monkeypatch):
    monkeypatch.setattr(admission, "BODY_LIMIT", 4 << 20)
    await relay.post(CHAT, content=BODY + b" " * (3 << 20))
    await relay.application.close()
    watcher = Engine(project, InitializationOptions(watch=True))
    warning = (await watcher.status(StatusParams())).warning
    await watcher.close()
    assert "history is 3 MB, and the proxy refuses one past 4 MB" in warning


def test_a_history_of_hundreds_of_screenshots_goes_on_whole(proxy, upstream):
    upstream.routes["POST", CHAT] = lambda request: {"bytes": len(request.raw)}
    body = BODY + b" " * (130 << 20)
    assert proxy.http.post(CHAT, content=body).json() == {"bytes": len(body)}


async def test_a_failing_engine_does_not_fail_the_request(relay, provider, monkeypatch):
    async def hang(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr(Engine, "transform_request", hang)
    monkeypatch.setattr(model_call, "_PATIENCE_SECONDS", 0.5)
    assert (await relay.post(CHAT, content=BODY)).is_success
    assert provider.model_requests[0].raw == BODY


@pytest.mark.parametrize("status", [400, 413, 422, 500])
async def test_a_retry_is_sent_once_with_its_headers(relay, provider, monkeypatch, status):
    heard = []

    async def insist(self, params, channel=None):
        heard.append((params.status, params.request_id == "again"))
        retry = TransformRequestResult(
            request_id="again",
            body=STREAMED,
            headers={"x-set": "1"},
            changed=True,
            tokens=TokenCounts(before=0, after=0),
        )
        return OnResponseResult(retry=retry)

    monkeypatch.setattr(Engine, "on_response", insist)
    provider.script(Failure(status, "first"), Failure(status, "second"))
    response = await relay.post(CHAT, content=BODY)
    await relay.application.close()
    assert (response.status_code, "second" in response.text) == (status, True)
    first, second = provider.model_requests
    assert (first.raw, second.body, second.headers["x-set"]) == (BODY, STREAMED, "1")
    assert heard == [(status, False), (status, True)]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://page.test"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "page.test"}, 403),
        ({"host": "localhost.page.test:8787"}, 403),
        ({"host": "localhost:8787", "sec-fetch-mode": "cors"}, 200),
    ],
)
def test_who_is_admitted(proxy, upstream, headers, status):
    assert proxy.http.get("/v1/models", headers=headers).status_code == status
    assert len(upstream.requests) == (status == 200)


def test_credentials_reach_no_other_server(proxy, upstream):
    with Provider() as other:
        for path in (CHAT, "/v1/files"):
            upstream.routes["POST", path] = lambda _: Failure(307, None, {"location": other.url})
            response = proxy.http.post(
                path, content=BODY, headers={"authorization": "Bearer dummy"}
            )
            assert response.status_code == 307
        assert raw_status(proxy, f"GET {other.url}/v1/models HTTP/1.1") == 400
        assert other.requests == []


@pytest.mark.parametrize(("variable", "status"), [("NODE_EXTRA_CA_CERTS", 200), ("UNREAD", 502)])
def test_an_upstreams_certificate_is_checked_as_the_agent_would(
    own_proxy, tmp_path, variable, status
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(file := str(tmp_path / "company.pem"))
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        with own_proxy(f"https://127.0.0.1:{server.server_port}", **{variable: file}) as proxy:
            assert proxy.http.head("/").status_code == status


def test_one_callers_cookies_are_not_sent_for_the_next(proxy, upstream):
    upstream.routes["GET", "/login"] = lambda _: Failure(200, "", {"set-cookie": "who=first"})
    assert httpx.get(proxy.url + "/login", trust_env=False).cookies["who"] == "first"
    proxy.http.get("/v1/models")
    assert "cookie" not in upstream.requests[1].headers


def test_a_stream_is_not_buffered(proxy, upstream):
    upstream.script(Reply(hold=(release := threading.Event())))
    with proxy.http.stream("POST", CHAT, json=STREAMED) as response:
        chunks = response.iter_text()
        assert next(chunks).startswith("data: ")
        release.set()
        assert "".join(chunks).endswith("data: [DONE]\n\n")


def test_a_caller_that_leaves_mid_stream_cancels_the_upstream(proxy, upstream):
    upstream.script(Reply(hold=threading.Event()))
    with proxy.http.stream("POST", CHAT, json=STREAMED) as response:
        next(response.iter_bytes())
    upstream.wait_for(lambda: upstream.requests[0].disconnected, 60)


def test_a_caller_that_leaves_before_any_reply_cancels_the_upstream(proxy, upstream):
    upstream.script(Reply(hold=threading.Event()))
    with socket.create_connection(("127.0.0.1", proxy.port)) as connection:
        head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(BODY)}\r\n\r\n"
        connection.sendall(head.encode() + BODY)
        upstream.wait_for(lambda: upstream.requests, 60)
    upstream.wait_for(lambda: upstream.requests[0].disconnected, 60)


def test_a_broken_stream_does_not_look_complete(proxy, upstream):
    upstream.script(Reply(cut=2))
    with pytest.raises(httpx.RemoteProtocolError):
        proxy.http.post(CHAT, json=STREAMED)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_unreachable_upstream_is_named_and_a_signal_ends_the_proxy(own_proxy, stop):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with own_proxy(address + "?key=sk-planted") as proxy:
            response = proxy.http.post(CHAT, content=BODY)
            proxy.process.send_signal(stop)
            assert proxy.process.wait(60) in (0, -signal.SIGTERM)
    assert (response.status_code, address in response.text) == (502, True)
    assert "sk-planted" not in response.text + proxy.log


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("api.openai.test/v1", "http:// or https://"),
        ("https://a.test:port", "not a URL"),
        ("https://me:secret@a.test", "cannot hold a password"),
        ("http://localhost:{port}/v1", "the proxy's own address"),
        ("https://a.test", "choose another with --port"),
    ],
)
def test_a_proxy_that_cannot_work_does_not_start(url, complaint):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = CliRunner().invoke(
            main, ["proxy", "--upstream", url.format(port=port), "--port", port]
        )
    assert result.exit_code == 1
    assert complaint in result.output


@pytest.fixture
def heard(monkeypatch):
    """What the engine is told of responses."""
    reports = []

    async def hear(self, params, channel=None):
        reports.append(params)
        return OnResponseResult()

    monkeypatch.setattr(Engine, "on_response", hear)
    return reports


async def test_a_stream_that_the_provider_breaks_off_is_reported_as_dropped(relay, provider, heard):
    provider.script(Reply(cut=2))
    with suppress(AssertionError):  # httpx's ASGI transport expects every response to end
        await relay.post(CHAT, json=STREAMED)
    await relay.application.close()
    assert [(report.status, report.reply[:5]) for report in heard] == [(0, "data:")]


async def test_a_request_that_gets_no_answer_is_reported_as_dropped(relay, provider, heard):
    def drop(request):
        raise ConnectionResetError

    provider.respond = drop
    assert (await relay.post(CHAT, content=BODY)).status_code == 502
    await relay.application.close()
    assert [(report.status, bool(report.request_id)) for report in heard] == [(0, True)]


@pytest.fixture
def socks_proxy(provider):
    """Leads every connection to the provider, and keeps the names that it was asked for."""

    class Tunnel(StreamRequestHandler):
        rbufsize = 0

        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            server.names.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2].decode())
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            with socket.create_connection(("127.0.0.1", httpx.URL(provider.url).port)) as onward:
                other = {self.connection: onward, onward: self.connection}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.names, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def proxy_variables(**given):
    """Both spellings, so that none of the user's own applies."""
    names = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
    return {spelt: given.get(name, "") for name in names for spelt in (name, name.upper())}


def test_ipv6_entries_in_no_proxy_do_not_stop_a_request(own_proxy, provider):
    variables = proxy_variables(http_proxy=provider.url, no_proxy="fd00::/8,[::1],10.0.0.0/8")
    with own_proxy("http://provider.test", **variables) as proxy:
        assert proxy.http.post(CHAT, content=BODY).is_success
    assert provider.model_requests[0].headers["host"] == "provider.test"


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_request_goes_through_a_socks_proxy(own_proxy, socks_proxy, scheme):
    variables = proxy_variables(all_proxy=f"{scheme}://127.0.0.1:{socks_proxy.server_address[1]}")
    with own_proxy("http://provider.test", **variables) as proxy:
        assert proxy.http.post(CHAT, content=BODY).is_success
    assert "provider.test" in socks_proxy.names


def test_a_proxy_variable_that_cannot_be_used_is_named_and_not_quoted(own_proxy):
    variables = proxy_variables(all_proxy="socks4://me:planted@127.0.0.1:1")
    with own_proxy("http://provider.test", **variables) as proxy:
        response = proxy.http.post(CHAT, content=BODY)
    assert (response.status_code, "ALL_PROXY" in response.text) == (502, True)
    assert "planted" not in response.text + proxy.log


@pytest.fixture(scope="module")
def voice(tmp_path_factory):
    """A proxy before a WebSocket server that echoes, and the close codes that the server got."""
    closes = queue.Queue()

    def admit(connection, request):
        if request.headers.get("authorization") != "Bearer dummy":
            return connection.respond(401, "no key")
        return None

    def echo(connection):
        connection.send(connection.request.path)
        with suppress(ConnectionClosed):
            while (message := connection.recv()) != "leave":
                connection.send(message)
            connection.close(4002, "asked to")
        closes.put(connection.close_code)

    options = {"process_request": admit, "subprotocols": ["realtime"], "max_size": None}
    with serve(echo, "127.0.0.1", 0, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        upstream = f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"
        with running(tmp_path_factory.mktemp("voice"), upstream) as proxy:

            def call(path="/realtime?model=m", **headers):
                return connect(
                    f"ws://127.0.0.1:{proxy.port}{path}",
                    additional_headers={"authorization": "Bearer dummy", **headers},
                    subprotocols=["other", "realtime"],
                    max_size=None,
                    proxy=None,
                )

            yield call, closes


def test_a_websocket_is_relayed_with_its_messages_and_its_close(voice):
    call, closes = voice
    with call() as caller:
        assert (caller.subprotocol, caller.recv(60)) == ("realtime", "/v1/realtime?model=m")
        for message in ("héllo", b"", bytes(range(256)) * 8000):
            caller.send(message)
            assert caller.recv(60) == message
        caller.close(4001)
    assert closes.get(timeout=60) == 4001

    with call() as caller, pytest.raises(ConnectionClosed, match=r"4002 .* asked to"):
        caller.send("leave")
        for _ in range(2):
            caller.recv(60)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ({"authorization": "none"}, 401, b"no key"),
        ({"path": "/responses"}, 426, b"must use HTTP"),
        ({"origin": "https://page.test"}, 403, b"web pages"),
    ],
)
def test_a_websocket_that_is_refused_is_told_why(voice, arguments, status, words):
    with pytest.raises(InvalidStatus) as refused, voice[0](**arguments):
        pass
    response = refused.value.response
    assert (response.status_code, words in response.body) == (status, True)


def test_the_log_stays_small_however_often_things_go_wrong(tmp_path):
    program = """if True:
        import logging, pathlib, sys
        from turnfold.proxy import logs
        logs.start(pathlib.Path(sys.argv[1]))
        for n in range(3000):
            logging.error("%s %s", n, "x" * 1000)
        for n in range(3000):
            logging.error("out of files")
    """
    with (file := tmp_path / "proxy.log").open("ab") as stderr:
        subprocess.run([sys.executable, "-c", program, file], stderr=stderr, check=True)
    assert file.stat().st_size < 1.1 * 2**20
    assert file.read_text().count("out of files") == 1
