"""Sends each line of standard input to a Chat Completions server, as one conversation.

OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_API_KEY=none python chat.py MODEL
"""

import sys

import openai
from openai.types.chat import ChatCompletionMessageParam

from turnfold_client import Sidecar
from turnfold_client.transport import Transport

with Sidecar(options={"settings": {"compress": {"model": "builtin"}}}) as sidecar:
    transport = Transport(sidecar, "example")
    client = openai.OpenAI(http_client=openai.DefaultHttpxClient(transport=transport))

    history: list[ChatCompletionMessageParam] = []
    for line in sys.stdin:
        history.append({"role": "user", "content": line.strip()})
        reply = client.chat.completions.create(model=sys.argv[1], messages=history)
        history.append({"role": "assistant", "content": reply.choices[0].message.content})
        print(reply.choices[0].message.content)

    print(sidecar.status({"sessionId": "example"})["text"])
