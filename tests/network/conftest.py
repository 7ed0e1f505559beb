import os

import pytest

from support.servers import Certificate, Server, Site, echo


@pytest.fixture(autouse=True)
def no_upstream(monkeypatch):
    """The machine's own proxy must play no part."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def echoing():
    with Server(echo) as server:
        yield server


@pytest.fixture
def certificate(tmp_path):
    return Certificate(tmp_path, "site.test")
