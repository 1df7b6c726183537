import os

import pytest_asyncio

from tests.conformance.bench import KEY, Bench
from tests.providers import Provider
from tests.sidecar import Sidecar


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shared(tmp_path_factory):
    """One process for many tests, which a sidecar allows by following its settings file."""
    root = tmp_path_factory.mktemp("shared")
    (root / "project" / ".git").mkdir(parents=True)
    env = {k: v for k, v in os.environ.items() if not k.upper().endswith(("_API_KEY", "_PROXY"))}
    with Provider() as proxy:
        env |= {"TURNFOLD_HOME": str(root / "home"), "MOCK_KEY": KEY, "HTTP_PROXY": proxy.url}
        sidecar = Sidecar()
        sidecar.feature("complete")(lambda params: sidecar.complete(params))
        await sidecar.begin(root / "project", {"complete": True}, env=env)
        yield sidecar, root, proxy
        await sidecar.kill()


@pytest_asyncio.fixture(loop_scope="session")
async def bench(shared, provider, request):
    sidecar, root, proxy = shared
    bench = Bench(sidecar, root, provider, proxy, request.node.name)
    await bench.reset()
    yield bench
    assert not sidecar.notices["window/logMessage"], "the sidecar logged a fault of its own"
