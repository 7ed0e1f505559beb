"""A state directory whose path is far too long for a socket's address."""

import pytest

from support.exceptions import Agent
from support.faults import MARK, code_of, leftovers, marks, sound_record


@pytest.mark.slow
def test_sessions_still_find_hold_and_stop_each_other(person):
    base = person.mkdir(person.home.joinpath(*["a long name, with é? and #%" * 3] * 4))
    person.env["XDG_STATE_HOME"], person.state = str(base), base / "govern"
    person.configure(MARK)
    person.repository()
    agent, other = Agent(person), Agent(person)
    assert other.sh("govern exec mark word=ran").returncode == 0
    assert len(list(person.state.glob("runs/*.sock"))) >= 1
    assert agent.resume(agent.approve(agent.ask("-- echo held"))).stdout == "held\n"
    for run in person.json("ps")["runs"]:
        assert code_of(person.govern("stop", run["id"])) is None
    assert [each.process.wait(30) for each in (agent, other)] == [125, 125]
    assert person.json("doctor")["ok"]
    sound_record(person)
    assert (marks(person.workspace), leftovers(person.state)) == (["ran"], [])


@pytest.mark.slow
def test_a_path_too_long_for_the_ledger_is_refused_with_its_cause(person):
    person.env["XDG_STATE_HOME"] = str(person.home.joinpath(*["x" * 200] * 3))
    done = person.sh("echo ran >>marks")
    assert (code_of(done), marks(person.workspace)) == ("STATE_UNAVAILABLE", [])
    assert "too long" in done.stderr
