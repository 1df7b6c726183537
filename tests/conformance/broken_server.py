"""turnfold with one deliberate fault, named by the first argument."""

import json
import os
import sys

from turnfold.rpc.protocol import Protocol
from turnfold.rpc.server import serve
from turnfold.rpc.transport import StdioTransport

send, refuse = StdioTransport.send, Protocol.refuse


def rewrite_frames(change):
    StdioTransport.send = lambda self, pieces: send(self, [change(b"".join(pieces))])


match sys.argv[1]:
    case "sorts keys":
        rewrite_frames(lambda frame: json.dumps(json.loads(frame), sort_keys=True).encode())
    case "drops an instruction":
        rewrite_frames(lambda frame: frame.replace(b", and never touch vendor/", b""))
    case "leaves out a field":
        rewrite_frames(lambda frame: frame.replace(b'"settingsFiles"', b'"files"'))
    case "ignores bad JSON":
        Protocol.refuse = lambda *arguments: None
    case "prints a banner":
        os.write(1, b"Starting up\n")
serve()
