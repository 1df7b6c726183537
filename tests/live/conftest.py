from contextlib import ExitStack, closing

import pytest


@pytest.fixture
def real_agent(program, provider, project, home):
    """Makes an agent of a class in agents.py, and ends its processes after the test."""
    with ExitStack() as stack:
        yield lambda kind: stack.enter_context(
            closing(kind(program(getattr(kind, "program", kind.name)), provider, project, home))
        )
