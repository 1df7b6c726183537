import json
import threading

import pytest

from tests.local_host import TRACE, LocalHost
from tests.providers import Reply


@pytest.fixture
async def connect(project, provider):
    """`connect(settings, **target)` gives a host whose model and compactor are `provider`."""
    hosts = []
    provider.respond = lambda request: Reply(TRACE)

    def start(settings, base_url=f"{provider.url}/v1", **target):
        hosts.append(LocalHost(project, base_url, settings, **target))
        return hosts[-1]

    yield start
    for host in hosts:
        await host.engine.close()


class Llama:
    """Adds llama-server's own endpoints to a provider."""

    def __init__(self, provider):
        self.provider = provider
        self.slots, self.busy, self.is_sleeping, self.replays = 2, set(), False, True
        self.timings = {"cache_n": 900, "prompt_n": 100}
        self.gates = []
        provider.headers["server"] = "llama.cpp"
        provider.routes |= {
            ("GET", "/props"): self._props,
            ("GET", "/slots"): self._slots,
            ("POST", "/apply-template"): lambda request: {"prompt": self.render(request.body)},
            ("POST", "/completion"): lambda request: {"timings": self.timings},
        }

    def asked(self, path):
        return [request for request in self.provider.requests if request.path == path]

    def stall(self, method, path):
        """The route answers only once the event that this gives is set."""
        route, gate = self.provider.routes[method, path], threading.Event()
        self.provider.routes[method, path] = lambda request: gate.wait(60) and route(request)
        self.gates.append(gate)
        return gate

    def render(self, body):
        said = (
            f"<{m['role']}>{m.get('reasoning_content', '') * self.replays}{m['content']}"
            for m in body["messages"]
        )
        return json.dumps(body.get("tools")) + "".join(said) + "<assistant>"

    def _props(self, request):
        settings = {"default_generation_settings": {"n_ctx": 4096}}
        return {"total_slots": self.slots, "is_sleeping": self.is_sleeping, **settings}

    def _slots(self, request):
        return [{"id": n, "is_processing": n in self.busy} for n in range(self.slots)]


@pytest.fixture
def llama(provider):
    llama = Llama(provider)
    yield llama
    for gate in llama.gates:
        gate.set()
