"""The whole exchange, between two real terminals."""

from pathlib import Path

import pytest

from support.person import GOVERN, eventually


class Terminal:
    def __init__(self, person, name):
        self.person, self.name = person, name
        shell = f"PS1='$ ' PATH={Path(GOVERN).parent}:/usr/bin exec sh"
        self.tmux("new-session", "-d", "-s", name, "-x", "100", "-y", "80", shell)

    def tmux(self, *args):
        done = self.person.host("tmux", "-S", self.person.base / "tmux", *args, env={"SHELL": "/bin/sh"})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def type(self, line):
        self.tmux("send-keys", "-t", self.name, "-l", line + "\n")

    def shows(self, text, times=1):
        def screen():
            return self.tmux("capture-pane", "-p", "-J", "-t", self.name)

        try:
            eventually(lambda: screen().count(text) >= times)
        except AssertionError:
            pytest.fail(f"{text!r} never appeared in:\n{screen()}")
        return screen()


@pytest.fixture
def terminals(person):
    pair = Terminal(person, "agent"), Terminal(person, "person")
    yield pair
    pair[0].tmux("kill-server")
    # The session outlives its terminal by a moment, and must not write while the fixture is removed.
    eventually(lambda: not person.json("ps")["runs"])


@pytest.mark.slow
def test_the_exchange_works_between_two_terminals(person, terminals):
    inside, outside = terminals
    person.repository()
    data = person.write(person.home / "data/prices.csv", "tea,3\n")
    request = f"govern request --reason 'compare the prices' --read {data.parent} --"
    outside.type("govern approvals watch")
    outside.shows("Watching")
    inside.type("govern run -- env PS1='agent''$ ' sh")
    inside.shows("agent$")

    inside.type(f"{request} cat {data}")
    assert f"Gains      read {data.parent}" in outside.shows("n: deny")
    outside.type("y")
    inside.shows("tea,3")
    outside.shows("consumed, exit 0")

    inside.type(f"{request} ls {data.parent}")
    outside.shows("n: deny", 2)
    outside.type("n")
    outside.shows("be told?")
    outside.type("One file is enough")
    inside.shows("was denied: One file is enough")

    outside.tmux("send-keys", "-t", "person", "C-c")
    inside.type(f"{request} wc -c {data}")
    name = inside.shows("govern approve", 3).split("govern approve ")[-1][:8]
    outside.type(f"govern approve {name}")
    outside.shows("[y/N]")
    outside.type("y")
    inside.shows(f"6 {data}")
