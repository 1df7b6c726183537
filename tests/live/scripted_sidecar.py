"""A sidecar that misbehaves to order: `scripted_sidecar.py LOG ROLE...`, one role for each spawn.

The last role repeats. Every message received is appended to LOG, with the process's id.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

MODEL_PATHS = ("/chat/completions", "/new-format")

log, *roles = sys.argv[1:]
spawns = Path(log).read_text().count('"method": "spawn"')
role = roles[min(spawns, len(roles) - 1)]


def record(message):
    with Path(log).open("a") as file:
        file.write(json.dumps({**message, "pid": os.getpid()}) + "\n")


def read():
    if not (header := sys.stdin.buffer.readline()):
        time.sleep(600) if role == "stubborn" else sys.exit()
    while sys.stdin.buffer.readline().strip():
        pass
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    record(message)
    return message


def write(**message):
    data = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%b" % (len(data), data))
    sys.stdout.buffer.flush()


def rewritten(name):
    result = {
        "requestId": name,
        "body": {"model": "mock", "messages": [{"role": "user", "content": f"{name} ✂"}]},
        "headers": {"x-sent-as": name},
        "changed": role != "unchanged",
        "tokens": {"before": 2, "after": 1},
    }
    if role == "reordered":
        result["body"] |= {"seed": 2**63 + 1, "stop": ['}"', "\\"], "headers": {}}
        return dict(reversed(result.items()))
    return result


def transform(call_id):
    match role:
        case "crash":
            sys.exit(1)
        case "hang":
            time.sleep(600)
        case "garbage":
            print("Content-Length: 5\r\n\r\nhello", end="", flush=True)
        case "error":
            write(id=call_id, error={"code": -32603, "message": "it broke"})
        case "unreadable":
            write(id=None, error={"code": -32700, "message": "the frame is not valid JSON"})
        case _:
            write(id=call_id, result=rewritten("folded"))


def serve(method, call_id, params):
    match method:
        case "initialize":
            write(id=call_id, result={"capabilities": {}})
        case "initialized" if role == "deaf":
            time.sleep(600)
        case "recogniseUrl":
            write(id=call_id, result={"api": "any"} if params["url"].endswith(MODEL_PATHS) else {})
        case "setHostModels":
            write(id=call_id, result={})
        case "transformRequest":
            transform(call_id)
        case "onResponse" if role == "crash-on-response":
            sys.exit(1)
        case "onResponse" if role != "slow-on-response":
            is_mended = role == "retry" and params["status"] in (400, 413)
            verdict = {"retry": rewritten("mended"), "errorStands": params["status"] == 413}
            write(id=call_id, result=verdict if is_mended else {})
        case "shutdown" if role != "stubborn":
            write(id=call_id, result=None)
        case "exit" if role != "stubborn":
            sys.exit()
        case "test/send":
            write(**params)
            write(id=call_id, result={})
        case "test/swap":
            second = read()
            write(id=second["id"], result=second["params"])
            write(id=call_id, result=params)


record({"method": "spawn"})
if role == "real":
    os.execv(sys.executable, [sys.executable, "-m", "turnfold", "serve"])
if role == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if role == "mute":
    time.sleep(600)
while True:
    received = read()
    serve(received.get("method"), received.get("id"), received.get("params"))
