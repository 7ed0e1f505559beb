"""A home as one version leaves it. To add this version's, as root:

PYTHONPATH=tests /var/cache/govern-tests/venv/bin/python -m support.released tests/released/home-VERSION.tar.xz
"""

import contextlib
import subprocess
import sys
from pathlib import Path

from support.exceptions import Agent
from support.mounts import own_mounts
from support.person import ORDINARY, Person

# State is filed under its workspace's path, so it must come back to the same one.
BASE = Path("/srv")
SETTINGS = """
network.allow = ["pypi.org"]
output.max_age = "36500d"
commands.count.argv = ["seq", "5000"]
"""


@contextlib.contextmanager
def at_fixed_path():
    with own_mounts():
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", BASE], check=True)
        with contextlib.closing(Person(BASE, ORDINARY)) as person:
            yield person


def succeed(person, *args, **options):
    result = person.govern(*args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def use_everything(person):
    person.configure(SETTINGS)
    person.write(person.home / ".gitconfig", "[user]\nname = Fixture\nemail = fixture@example.invalid\n")
    person.write("govern.toml", 'commands.greet.argv = ["echo", "hello"]\n')
    person.repository()
    succeed(person, "trust", "--yes")
    succeed(person, "config", "set", "--project", "commands.own.argv", "echo", "private")
    succeed(person, "config", "lock", "network.allow", "pypi.org", "--yes")
    succeed(person, "attest", "keys", "new", "operator")
    succeed(person, "run", "--worktree", "side", "--", "sh", "-c", "echo unsaved >draft")

    agent = Agent(person)
    work = "echo kept >~/note; echo a >a; git add a; git commit -qm Inside; echo b >a; git stash -q"
    assert agent.sh(f"set -e; {work}; govern exec count").returncode == 0
    assert agent.resume(agent.approve(agent.ask("-- echo once"))).stdout == "once\n"
    succeed(person, "deny", agent.ask("-- echo never"), "--reason", "no")
    agent.ask("-- echo open")
    agent.end()
    succeed(person, "receipt", "last", "--out", person.home / "receipt.json")
    succeed(person, "lockdown", "enter", cwd=person.mkdir(person.home / "locked"))


if __name__ == "__main__":
    with open(sys.argv[1], "xb") as archive, at_fixed_path() as person:
        use_everything(person)
        subprocess.run(["tar", "cJ", "-C", BASE, "--exclude=*.sample", "home"], stdout=archive, check=True)
