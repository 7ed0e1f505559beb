import contextlib
import os
import pwd
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.person import ORDINARY, Person

ACCOUNTS = ["root", ORDINARY] if os.geteuid() == 0 else [pwd.getpwuid(os.geteuid()).pw_name]


def pytest_configure():
    # Under `nohup` or `&` these are ignored, and govern would pass that on to each program.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@contextlib.contextmanager
def _person(account):
    # Not under /tmp: a sandbox has a writable one of its own, where a stray write would seem to succeed.
    base = Path(tempfile.mkdtemp(prefix="govern-test-", dir="/var/tmp"))
    person = Person(base, account)
    try:
        yield person
    finally:
        person.close()
        subprocess.run(["chmod", "-R", "u+rwX", base], check=False)
        subprocess.run(["rm", "-rf", "--one-file-system", base], check=True)


@pytest.fixture
def person():
    """An ordinary user."""
    with _person(ACCOUNTS[-1]) as person:
        yield person


@pytest.fixture(params=ACCOUNTS)
def anyone(request):
    """Root, then an ordinary user: for whatever guards the boundary."""
    with _person(request.param) as person:
        yield person


@pytest.fixture
def root():
    """Root alone: for tests that set up namespaces, mounts or accounts."""
    if os.geteuid() != 0:
        assert not os.environ.get("CI"), "CI must run as root"
        pytest.skip("needs root")
    with _person("root") as person:
        yield person
