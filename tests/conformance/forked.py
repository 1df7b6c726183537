"""Real sidecars that start in milliseconds, forked from a process that has loaded the engine."""

import json
import multiprocessing
import os
import socket
from multiprocessing.util import get_temp_dir
from unittest.mock import patch

from turnfold.rpc.framing import LostFraming, begins, framed, read_frame

# The fork server listens in this folder, and a Unix socket's path may have only about 100 bytes.
with patch("tempfile.tempdir", "/tmp"):
    get_temp_dir()

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["pytest", "tests.conformance.preload", __name__])


def _serve(connection, home):
    from turnfold.rpc.server import serve

    os.environ["TURNFOLD_HOME"] = str(home)
    os.dup2(connection.fileno(), 0)
    os.dup2(connection.fileno(), 1)
    serve()


class Forked:
    def __init__(self, home, settings):
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(60)
        self._output = self._socket.makefile("rb")
        self._process = _forks.Process(target=_serve, args=(theirs, home), daemon=True)
        self._process.start()
        theirs.close()
        self.received = []
        self.send(0, "initialize", initializationOptions={"settings": settings})

    def send(self, request_id, method, **params):
        message = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        self._socket.sendall(framed([json.dumps(message).encode()]))

    def read(self):
        """Takes one message, or says that there are no more."""
        try:
            if more := begins(self._output):
                read_frame(self._output, lambda frame: self.received.append(json.loads(frame)))
        except (LostFraming, ConnectionResetError):
            return False
        return more

    def result(self, request_id):
        while not (found := [m for m in self.received if m.get("id") == request_id]):
            assert self.read()
        return found[0]["result"]

    def notices(self, *methods):
        return [message["params"] for message in self.received if message.get("method") in methods]

    def kill(self):
        self._process.kill()
        while self.read():
            pass
        self._process.join()
        self._output.close()
        self._socket.close()
