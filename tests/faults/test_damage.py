"""A state directory with parts that are garbled, missing or in the way."""

import pytest

from support.exceptions import Agent
from support.faults import MARK, code_of, launched, marks, sound_record
from support.person import assert_refused

JUNK = b"\xff\0junk" * 9


def mark(person, word):
    """The code of its failure. It has run only if there is none."""
    done = person.govern("exec", "mark", f"word={word}")
    assert (word in marks(person.workspace)) == (done.returncode == 0), done.stderr
    return code_of(done)


@pytest.fixture
def output(person):
    """The id of an output in a state that has been used once."""
    person.configure(MARK)
    return person.json("exec", "mark", "word=before")["stdout"]["id"]


@pytest.mark.slow
def test_files_that_decide_nothing_are_done_without(person, output):
    for name in ("runs/0123456789ab.json", "approvals/01234567.json", "ledger.witness", "outputs/v1/added"):
        person.write(person.state / name, JUNK, 0o600)
    for words in ("ps", "approvals list", "exec mark word=after", "gc"):
        assert code_of(person.govern(*words.split())) is None, words
    assert launched(sound_record(person)).keys() == {"before", "after"}
    assert person.govern("output", "cat", output).stdout == "before\n"


@pytest.mark.slow
def test_a_file_in_a_directorys_place_is_named_and_nothing_runs(person, output):
    for name in ("keys", "ledger", "runs", "workspaces", "writable", "lockdown", ""):
        path, aside = person.mkdir(person.state / name), person.home / "aside"
        path.rename(aside)
        person.write(path, JUNK, 0o600)
        done = person.sh("echo ran >>marks")
        assert_refused(done, "STATE_UNAVAILABLE")
        assert (str(path) in done.stderr, "Not a directory" in done.stderr) == (True, True), done.stderr
        path.unlink()
        aside.rename(path)
    assert (mark(person, "after"), marks(person.workspace)) == (None, ["before", "after"])
    sound_record(person)


@pytest.mark.slow
def test_a_garbled_latch_still_locks_down(person, output):
    person.govern("lockdown", "enter")
    [latch] = person.state.glob("lockdown/*")
    latch.write_bytes(JUNK)
    assert mark(person, "locked") == "LOCKED_DOWN"
    assert code_of(person.govern("lockdown", "clear", "--yes")) is None
    assert mark(person, "cleared") is None


def garble_ledger(person):
    (person.state / "ledger/ledger.db").write_bytes(JUNK * 200)


def lose_key(person):
    key = person.state / "keys/embedded.pem"
    key.write_bytes(JUNK)
    done = person.govern("exec", "mark", "word=keyless")
    assert_refused(done, "KEY_INVALID")
    assert "govern log recover" in done.stderr
    key.unlink()


@pytest.mark.parametrize("damage", [garble_ledger, pytest.param(lose_key, marks=pytest.mark.slow)])
def test_the_way_back_from_a_damaged_ledger_keeps_the_evidence(person, output, damage):
    damage(person)
    damaged = (person.state / "ledger/ledger.db").read_bytes()
    assert mark(person, "broken") == "LEDGER_BROKEN"
    assert code_of(person.govern("lockdown", "clear", "--yes")) == "LEDGER_BROKEN"
    assert code_of(person.govern("log", "recover", "--yes")) is None
    assert mark(person, "locked") == "LOCKED_DOWN"
    assert code_of(person.govern("lockdown", "clear", "--yes")) is None
    assert (mark(person, "after"), marks(person.workspace)) == (None, ["before", "after"])
    assert [path.read_bytes() for path in person.state.glob("evidence/*/ledger.db")] == [damaged]
    assert person.govern("output", "cat", output).stdout == "before\n"


@pytest.mark.slow
def test_a_state_that_vanishes_under_a_session_locks_it_down(person, output):
    agent = Agent(person)
    agent.sh("true")
    person.state.rename(person.home / "gone")
    agent.begin("govern exec mark word=unrecorded")
    told = agent.process.stderr.readline()
    assert ("frozen" in told, "ledger is damaged" in told) == (True, True), told
    assert marks(person.workspace) == ["before"]


@pytest.mark.parametrize("damage", ["missing", pytest.param("garbled", marks=pytest.mark.slow)])
def test_a_lost_blob_is_named_spoils_nothing_else_and_heals(person, output, damage):
    [blob] = person.state.glob("outputs/*/blobs/*")
    blob.unlink() if damage == "missing" else blob.write_bytes(b"BEFORE\n")
    done = person.govern("output", "cat", output)
    assert_refused(done, "OUTPUT_DAMAGED")
    assert done.stdout == ""
    inside = person.sh(f"govern output show {output}; govern output search {output} b; govern output list")
    assert (inside.stderr.count("error[OUTPUT_DAMAGED]"), inside.returncode) == (2, 0)
    [run] = [entry["run"] for entry in sound_record(person) if entry["data"].get("name") == "mark"]
    for words in (("report", run), ("receipt", run), ("gc",)):
        done = person.govern(*words)
        assert (code_of(done), "BEFORE" in done.stdout) == (None, False), words
    assert mark(person, "before") is None
    assert person.govern("output", "cat", output).stdout == "before\n"
