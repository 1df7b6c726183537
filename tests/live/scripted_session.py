"""A model that reads files in each turn, and what the provider saw of that session."""

import re
from collections import deque

from tests.providers import Reply

FORM = "The assistant read the ledger and found it in order."


def prompt_of(turn):
    return f"Turn {turn}: read ledger-{turn}.py, and never touch vault {turn}."


def secret_of(turn):
    """Lies in the middle of a long tool result, where no form quotes it."""
    return f"marigold{turn}seed"


def texts_of(request):
    """A request's tool results, and the texts that stand in the user's role beside them."""
    results, users = [], []
    for message in request.body.get("messages") or request.body["input"]:
        if message.get("role") == "tool" or "output" in message:
            results.append(_text(message.get("content") or message["output"]))
        elif message.get("role") == "user":
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                is_result = block.get("type") == "tool_result"
                (results if is_result else users).append(_text(block.get("content") or [block]))
    return results, users


def _text(content):
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


class ScriptedSession:
    def __init__(self, agent):
        self.agent, self.provider = agent, agent.provider
        self.turns = 0
        self.steps = []  # the agent's own requests that were answered
        self.asides = []  # its titles and summaries
        self.form_calls = []
        self.warmings = []
        self.replies = deque()
        self.provider.api_key = "dummy"
        self.provider.respond = self._respond

    def _respond(self, request):
        if request.model == "writer":
            self.form_calls.append(request)
            return Reply(FORM)
        has_tools = request.body.get("tools") or b'"additional_tools"' in request.raw
        if not has_tools or b"compaction_trigger" in request.raw:
            self.asides.append(request)
            return Reply("An aside.")
        if request.body.get("max_tokens") == 1 or b"This is a keep-alive" in request.raw:
            self.warmings.append(request)
            return Reply(".")
        if "compaction" in request.body:
            return Reply("Ledgers were read.")
        self.steps.append(request)
        reply = self.replies.popleft()
        return reply() if callable(reply) else reply

    @property
    def last_sent(self):
        return self.steps[-1].raw.decode()

    @property
    def form_ids(self):
        return re.findall(r'(?:recall |id |id=\\")([0-9a-f]{10})\b', self.last_sent)

    def ask(self, prompt, call, *, reasoning="That settles it.", before_call=lambda: None):
        def calling():
            before_call()
            calls = [call() if callable(call) else call]
            return Reply("", reasoning=f"I should act on: {prompt[:6]}.", calls=calls)

        answer = f"Finished after {len(self.steps)} steps."
        self.replies += [calling, Reply(answer, reasoning=reasoning)]
        assert self.agent.prompt(prompt) == answer

    def write_ledger(self, name, lines):
        entries = [f"entry_{self.turns}_{n} = carry_over(units={n * 7919})" for n in range(lines)]
        entries[80] += f" + {secret_of(self.turns)}"
        (self.agent.project / name).write_text("\n".join(entries))
        return name

    def read(self, count=1, files=1, lines=160, **how):
        """Turns that each read some files, one to a step."""
        for _ in range(count):
            self.turns += 1
            names = [f"ledger-{self.turns}{f'-{n}' if n else ''}.py" for n in range(files)]
            *earlier, last = [self.agent.reading(self.write_ledger(name, lines)) for name in names]
            self.replies += [Reply("", "One more.", [call]) for call in earlier]
            self.ask(prompt_of(self.turns), last, **how)

    def await_forms(self, count):
        """Gives the writer the time that a person's typing would."""

        def written():
            return sum(usage["calls"] for usage in self.agent.status()["usage"]) >= count

        self.provider.wait_for(written, 60)

    def raw_turns(self):
        """Those whose tool result was in the last request."""
        return [turn for turn in range(1, self.turns + 1) if secret_of(turn) in self.last_sent]

    def lost_prompts(self):
        return [turn for turn in range(1, self.turns + 1) if prompt_of(turn) not in self.last_sent]
