"""The sandbox that waits for the next command."""

import json
import os
import subprocess

import psutil
import pytest

from support.kernel import descendants, gone
from support.person import eventually

SETTINGS = """
files = { read = ["~/data"] }
commands.show.argv = ["sh", "-c", "cat {home}/data/file /tmp/left .env; echo left >/tmp/left"]
"""


@pytest.fixture
def session(anyone):
    anyone.write(anyone.home / "data/file", "first\n")
    anyone.write(".env", "SECRET\n")
    anyone.configure(SETTINGS.replace("{home}", str(anyone.home)) + 'commands.show.files.hide = [".env"]\n')
    loop = "while read line; do govern exec show 2>/dev/null | tr '\\n' ' '; echo; done"
    return anyone.start("run", "--", "sh", "-c", loop, stdin=subprocess.PIPE)


def call(session):
    """What the command printed, and the processes of the spare that then waits."""
    before = set(descendants(session))
    print(file=session.stdin, flush=True)
    printed = session.stdout.readline().strip()

    def spare():
        try:
            made = [each for each in session_children(session)[1:] if each not in before]
            tree = made and [made[-1], *made[-1].children(recursive=True)]
        except psutil.NoSuchProcess:
            return None
        return tree if len(tree) == 4 else None

    return printed, eventually(spare)


def session_children(session):
    return sorted(
        (each for each in descendants(session) if each.ppid() == session.pid), key=lambda p: p.create_time()
    )


def test_it_is_used_once_attested_and_ends_with_the_session(anyone, session):
    _, waiting = call(session)
    printed, last = call(session)
    assert printed == "first"
    assert gone(waiting)
    session.communicate()
    assert gone(last)
    verdicts = anyone.govern("log", "show", "--kind", "verdict", "--json").stdout.splitlines()
    assert [json.loads(line)["data"]["ok"] for line in verdicts] == [True] * 3


def test_one_that_the_host_has_outdated_is_thrown_away_and_nothing_latches(anyone, session):
    call(session)
    os.rename(anyone.home / "data", anyone.home / "old")
    anyone.write(anyone.home / "data/file", "second\n")
    assert call(session)[0] == "second"
    os.replace(anyone.write("saved", "SECRET\n"), anyone.workspace / ".env")
    printed, waiting = call(session)
    assert printed == "second"
    waiting[1].kill()
    assert call(session)[0] == "second"
    assert not anyone.json("lockdown", "status")["locked"]


def test_a_file_that_one_command_makes_is_hidden_from_the_next_however_soon_it_comes(anyone):
    script = "cat *.key; echo SECRET >$(ls | wc -l).key; echo ran"
    anyone.configure(f'commands.step = {{ argv = ["sh", "-c", "{script}"], files.hide = ["*.key"] }}')
    result = anyone.sh("for i in 1 2 3 4 5 6; do govern exec step 2>/dev/null; done")
    assert result.stdout.split() == ["ran"] * 6
    assert [path.read_text() for path in anyone.workspace.glob("*.key")] == ["SECRET\n"] * 6
