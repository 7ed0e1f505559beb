"""What a live session meets when a renewal is late, or bad."""

import signal
import subprocess
import sys
import time

import pytest

from attest.statement import LIFETIME
from support.attestation import PROMISED_SECONDS, Counter, changed, hurried, lockdown_code, renewals
from support.person import PYTHON, eventually
from support.servers import ELSEWHERE, Server, read_all

pytestmark = pytest.mark.slow

# Opens a tunnel through the proxy, and keeps it open.
TUNNEL = """
import http.client, os, sys, time
tunnel = http.client.HTTPConnection(os.environ["HTTP_PROXY"].rpartition("/")[2].rpartition("@")[2])
tunnel.set_tunnel(sys.argv[1])
tunnel.connect()
tunnel.sock.sendall(b"hello\\n")
print("open", flush=True)
time.sleep(60)
"""


def test_a_bad_renewal_freezes_every_session_of_the_workspace(anyone, scripted):
    attester = scripted(anyone)
    # This one is not due to renew, so it can only learn of the failure from the other.
    counter = Counter(anyone)
    other = anyone.spawn(*hurried(), "run", "--", "sh", "-c", "echo started; sleep 60")
    assert other.stdout.readline() == "started\n"
    attester.answer = lambda truth: attester.sign(changed(truth, nonce="old"))
    failed = time.time()
    assert eventually(lambda: lockdown_code(anyone)) == "ATTESTATION_REPLAYED"
    eventually(lambda: not counter.counts())
    assert counter.last_counted < failed + PROMISED_SECONDS
    attester.answer = attester.sign
    assert anyone.json("lockdown", "clear", "--yes")["locked"] is False
    eventually(counter.counts)


def test_a_late_renewal_pauses_effects_and_latches_nothing(person, scripted):
    attester = scripted(person)
    with open(person.config / "config.toml", "a") as settings:
        settings.write('[commands.x]\nargv = ["true"]\n')
    script = "while read line; do govern exec x 2>&1 | grep -o 'error.[A-Z_]*' || echo ran; done"
    session = person.spawn(*hurried(), "run", "--", "sh", "-c", script, stdin=subprocess.PIPE)

    def attempt():
        print(file=session.stdin, flush=True)
        return session.stdout.readline().strip()

    assert attempt() == "ran"
    attester.answer = lambda truth: None
    time.sleep(4)
    assert (attempt(), lockdown_code(person)) == ("error[ATTESTATION_LATE", None)
    attester.answer = attester.sign
    eventually(lambda: attempt() == "ran")


def test_a_session_that_was_suspended_until_its_attestation_ran_out_renews_it(person):
    person.configure('[commands.x]\nargv = ["true"]')
    script = "echo started; read line; govern exec x"
    session = person.start("run", "--", "sh", "-c", script, stdin=subprocess.PIPE, process_group=0)
    session.stdout.readline()
    session.send_signal(signal.SIGTSTP)
    time.sleep(LIFETIME.total_seconds() + 1)
    print(file=session.stdin, flush=True)
    assert not renewals(person)
    session.send_signal(signal.SIGCONT)
    assert session.wait() == 0, session.stderr.read()
    assert (bool(renewals(person)), lockdown_code(person)) == (True, None)


def test_a_lockdown_cuts_open_connections(person):
    ended = []
    with Server(lambda sock: ended.append(read_all(sock)), ELSEWHERE) as server:
        target = server.authority
        session = person.start("run", "--allow-host", target, "--", PYTHON, "-c", TUNNEL, target)
        assert session.stdout.readline() == "open\n", session.stderr.read()
        assert not ended
        person.govern("lockdown", "enter")
        eventually(lambda: ended, PROMISED_SECONDS)
        assert session.poll() is None


# A command that reaches its start while the workspace is held, as it is for an exception.
WAITING = """
import concurrent.futures, time, governor
with governor.Session() as session, concurrent.futures.ThreadPoolExecutor() as pool:
    warden = session._run.warden
    with warden.hold():
        command = pool.submit(session.run, "x")
        while not (warden._changed._waiters or command.done()):
            time.sleep(0.02)
        input("waiting\\n")
    print(getattr(command.exception(), "code", "ran"))
"""


@pytest.mark.parametrize(("nonce", "outcome"), [({}, "ran"), ({"nonce": "old"}, "ATTESTATION_REPLAYED")])
def test_a_sandbox_that_waited_for_a_hold_is_proven_again(person, scripted, nonce, outcome):
    attester = scripted(person)
    with open(person.config / "config.toml", "a") as settings:
        settings.write('[commands.x]\nargv = ["touch", "marker"]\n')
    harness = person.spawn(sys.executable, "-Ic", WAITING, stdin=subprocess.PIPE)
    assert harness.stdout.readline() == "waiting\n"
    attester.answer = lambda truth: attester.sign(changed(truth, **nonce))
    assert harness.communicate("\n")[0].strip() == outcome
    assert (person.workspace / "marker").exists() == (outcome == "ran")
    assert lockdown_code(person) == (outcome if nonce else None)


TIGHTENED = """
import governor
from policy.errors import Refusal
with governor.Session() as session:
    input("open\\n")
    try:
        session.run("x")
    except Refusal as refusal:
        print(refusal.code)
"""


def test_a_run_starts_nothing_on_the_embedded_key_once_the_external_attester_is_required(person):
    person.configure('[commands.x]\nargv = ["touch", "marker"]')
    harness = person.spawn(sys.executable, "-Ic", TIGHTENED, stdin=subprocess.PIPE)
    assert harness.stdout.readline() == "open\n"
    person.write(person.config / "locks.toml", '[attestation]\nattester = "external"')
    assert harness.communicate("\n")[0] == "POLICY_TIGHTENED\n"
    assert ((person.workspace / "marker").exists(), lockdown_code(person)) == (False, None)


def test_a_failure_after_a_wider_lockdown_is_cleared_locks_down_only_its_own_workspace(person, scripted):
    attester, inner = scripted(person), person.mkdir("inner")
    session = person.start("run", "--", "sh", "-c", "echo started; sleep 60", cwd=inner)
    session.stdout.readline()
    person.govern("lockdown", "enter")
    # What a run finds that was suspended during `lockdown clear`, and so was not asked.
    attester.answer = lambda truth: attester.sign(changed(truth, nonce="old"))
    next((person.state / "lockdown").glob("*.json")).unlink()
    code = eventually(lambda: person.json("lockdown", "status", cwd=inner)["code"])
    assert (code, lockdown_code(person)) == ("ATTESTATION_REPLAYED", None)
