import os

import pytest

from tests.providers.clouds import AWS_LOGIN, NO_METADATA


@pytest.fixture(autouse=True)
def _dummy_login(tmp_path, monkeypatch):
    """For this process, and for the proxies and sidecars that it starts."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "ANTHROPIC_", "BOTO_")):
            monkeypatch.delenv(name)
    for name, value in {**NO_METADATA, **AWS_LOGIN, "HOME": str(tmp_path / "user")}.items():
        monkeypatch.setenv(name, value)
