"""HTTP/1.1 framing, and the faults that a reply can have on the wire."""

import gzip
import json
import select
import socket
import threading
import time
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import zstandard

from .model import Reply, Request, encode

PLAIN = Reply()


class Connection(BaseHTTPRequestHandler):
    """Reads requests and hands each to `server.provider`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def serve(self) -> None:
        url = urlsplit(self.path)
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        raw = self._read(headers)
        try:
            body = json.loads(raw)
        except ValueError:
            body = None
        query = dict(parse_qsl(url.query))
        self.received = Request(self.command, unquote(url.path), headers, body, query, raw)
        try:
            self.server.provider.serve(self.received, self)
        except ConnectionError:
            self.received.disconnected = self.close_connection = True

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = serve

    def _read(self, headers: Mapping[str, str]) -> bytes:
        raw = self.rfile.read(int(headers.get("content-length", 0)))
        if headers.get("transfer-encoding") == "chunked":
            while size := int(self.rfile.readline().strip() or b"0", 16):
                raw += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        match headers.get("content-encoding"):
            case "gzip":
                return gzip.decompress(raw)
            case "zstd":
                return zstandard.ZstdDecompressor().decompressobj().decompress(raw)
        return raw

    def pause(self, seconds: float = float("inf"), until: threading.Event | None = None) -> None:
        """Wait, but notice a caller that leaves meanwhile."""
        deadline, until = time.monotonic() + seconds, until or threading.Event()
        while time.monotonic() < deadline and not until.wait(0.005):
            readable, _, _ = select.select([self.connection], [], [], 0)
            if readable and not self.connection.recv(1, socket.MSG_PEEK):
                raise ConnectionAbortedError

    def _start(self, status: int, headers: Mapping[str, str]) -> None:
        self.received.status = status
        self.send_response_only(status)
        merged = {**self.server.provider.headers, **headers}
        for name, value in {name.lower(): value for name, value in merged.items()}.items():
            self.send_header(name, value)
        self.end_headers()

    def send(
        self, status: int, body: Any, headers: Mapping[str, str] | None = None, reply: Reply = PLAIN
    ) -> None:
        if reply.hold:
            self.pause(until=reply.hold)
        kind = "text/plain" if isinstance(body, str | bytes) else "application/json"
        data = body.encode() if isinstance(body, str) else body
        data = data if isinstance(data, bytes) else encode(data)
        sent = data if reply.cut is None else data[: len(data) // 2]
        length = len(sent if reply.clean_cut else data)
        self._start(
            status, {"content-type": kind, "content-length": str(length), **(headers or {})}
        )
        self.wfile.write(sent)
        self.close_connection |= length != len(sent)

    def stream(self, events: list[str], reply: Reply) -> None:
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for n, text in enumerate(events[: reply.cut]):
            data = text.encode()
            size = reply.chunk_bytes or len(data)
            for start in range(0, len(data), size):
                chunk = data[start : start + size]
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            if n == 0 and reply.hold:
                self.pause(until=reply.hold)
        if reply.cut is None or reply.clean_cut:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True
