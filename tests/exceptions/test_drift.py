"""Whatever changes between the request and its use stops it, for good."""

import json

import pytest
from msgspec import structs

from policy.decoding import encode
from support.exceptions import Agent, ledger
from support.person import assert_refused

COMMIT = "git -c user.name=A -c user.email=a@example.invalid commit -q --allow-empty -m more"
ASKED = "-- ../.venv/tool ../.venv/script.sh"


@pytest.fixture
def agent(person):
    person.write(".gitignore", ".venv/\n*.log\n")
    person.write("one/file", "")
    person.write("two/file", "")
    person.write("logs/only.log", "")
    person.repository()
    person.write(".venv/tool", '#!/bin/sh\n. "$1"\n', 0o755)
    person.write(".venv/script.sh", "echo ran\n")
    return Agent(person)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("echo 'echo more' >>.venv/script.sh", "the file ../.venv/script.sh"),
        slow("echo 'echo more' >>.venv/tool", "the executable"),
        slow("rm .venv/tool", "the executable"),
        slow("cp -p README /tmp/old; echo FIXTURE >README; touch -r /tmp/old README", "the work tree"),
        slow("chmod +x README", "the work tree"),
        slow("echo x >logs/new.py", "the work tree"),
        slow("echo x >planted.log", "the work tree"),
        slow("rm -r one; ln -s two one", "the working directory"),
        slow(COMMIT, "the git revision"),
        slow("git config core.sshCommand ./planted", "git's refs, settings or hooks"),
    ],
)
def test_a_change_by_the_agent_is_refused_with_its_cause(agent, change, cause):
    name = agent.approve(agent.ask(ASKED, before="cd one; "))
    changing = agent.sh(change)
    assert changing.returncode == 0, changing.stderr
    done = agent.resume(name)
    assert_refused(done, "APPROVAL_DRIFT")
    assert (cause in done.stderr, done.stdout) == (True, ""), done.stderr
    assert_refused(agent.resume(name), "APPROVAL_VOID")
    last = ledger(agent.person, "approval")[-1]
    assert (last["state"], cause in last["cause"]) == ("void", True)


@pytest.mark.slow
def test_what_is_not_bound_is_shown_and_after_drift_it_can_be_asked_for_again(agent):
    agent.sh("mkdir locked; chmod 111 locked")
    first = agent.approve(agent.ask(ASKED, before="cd one; "))
    shown = agent.person.govern("approvals", "show", first).stdout
    assert "ignored: .git/, .venv/, logs/only.log" in shown
    assert f"unreadable: {agent.person.workspace}/locked" in shown
    agent.sh("echo x >notes")
    assert f"written was {agent.person.workspace}/notes" in agent.resume(first).stderr
    second = agent.approve(agent.ask(ASKED, before="cd one; "))
    agent.sh("echo x >.venv/other; git status")
    assert agent.resume(second).stdout == "ran\n"


@pytest.mark.slow
def test_a_change_on_the_host_is_refused(person):
    data = person.write(person.home / "data/file", "one")
    person.configure('[env]\npass = ["APP_MODE"]')
    agent = Agent(person, env={"APP_MODE": "test"})
    name = agent.approve(agent.ask(f"--read {data.parent} -- cat {data.parent}/*"))
    data.write_text("two")
    assert f"the granted path {data.parent} changed" in agent.resume(name).stderr
    name = agent.approve(agent.ask("-- printenv APP_MODE"))
    person.configure('[env]\npass = ["APP_MODE"]\n[network]\ndeny = ["example.invalid"]')
    assert "the policy changed" in agent.resume(name).stderr


@pytest.mark.slow
def test_an_edited_record_is_refused_and_recorded(person):
    agent = Agent(person)
    donor = json.loads(agent.record(agent.approve(agent.ask("-- touch donor"))).read_text())

    def operation(**changes):
        return lambda record: record["operation"].update(changes)

    def action(**changes):
        return lambda record: [record[part]["action"].update(changes) for part in ("request", "operation")]

    edits = [
        (True, action(argv=["touch", "other"]), "the operation was edited"),
        (True, action(cwd=f"{person.workspace}/.."), "the operation was edited"),
        (True, operation(environment={"LD_PRELOAD": "sha256:00"}), "the operation was edited"),
        (False, lambda record: record.update(state="approved"), "no readable signature"),
        (
            False,
            lambda record: record.update(state="approved", envelope=donor["envelope"]),
            "another request",
        ),
    ]
    for approved, edit, cause in edits:
        name = agent.ask("-- touch ran")
        record = json.loads(agent.record(agent.approve(name) if approved else name).read_text())
        edit(record)
        agent.record(name).write_text(json.dumps(record))
        done = agent.resume(name)
        assert_refused(done, "APPROVAL_FORGED")
        assert cause in done.stderr
    agent.record(name).write_text("{")
    assert_refused(agent.resume(name), "APPROVAL_FORGED")
    agent.end()
    assert not list(person.workspace.iterdir())
    assert len([denial for denial in ledger(person, "denial") if denial["code"] == "APPROVAL_FORGED"]) == 6


@pytest.mark.slow
def test_another_run_cannot_use_an_approval(person):
    asker, other = Agent(person), Agent(person)
    name = asker.approve(asker.ask("-- touch ran"))
    assert_refused(other.resume(name), "APPROVAL_UNKNOWN")
    assert_refused(other.sh(f"govern request --withdraw {name}"), "APPROVAL_UNKNOWN")
    run = other.store.get(other.ask("-- true")).run
    asker.record(name).write_bytes(encode(structs.replace(asker.store.get(name), run=run)))
    assert "signed for another run" in other.resume(name).stderr
    assert not (person.workspace / "ran").exists()
