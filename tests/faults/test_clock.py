"""The date jumps, and the machine sleeps. Only the supervisor's view changes, never the machine's clock."""

import json
import signal
import time
from datetime import datetime
from pathlib import Path

import pytest

from support.exceptions import Agent
from support.faults import MARK, marks, sound_record
from support.person import assert_refused

HOUR, YEAR = 3600, 365 * 86400
# Python runs this as it starts. libfaketime cannot move the boot-time clock without the monotonic one, as sleep does.
SLEPT = """
import os, select, time

def clock_gettime(clock, real=time.clock_gettime):
    with open(os.environ["SLEPT"]) as file:
        return real(clock) + float(file.read()) * (clock == time.CLOCK_BOOTTIME)

time.clock_gettime = clock_gettime
# Under libfaketime 0.9.10, the real one fails with EINVAL.
time.sleep = lambda seconds: select.select([], [], [], seconds)
"""


class Clock:
    def __init__(self, person):
        [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        self._directory = person.write(person.home / "clock/sitecustomize.py", SLEPT).parent
        self.ahead = self._slept = 0
        self.jump(0)
        person.env |= {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._directory / "date"),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
            "PYTHONPATH": str(self._directory),
            "SLEPT": str(self._directory / "slept"),
        }

    def jump(self, seconds):
        self.ahead += seconds
        for name, text in (("date", f"{self.ahead:+}"), ("slept", str(self._slept))):
            (self._directory / "next").write_text(text)
            (self._directory / "next").replace(self._directory / name)

    def suspend(self, supervisor, seconds):
        supervisor.send_signal(signal.SIGSTOP)
        self._slept += seconds
        self.jump(seconds)
        supervisor.send_signal(signal.SIGCONT)


@pytest.fixture
def clock(person):
    return Clock(person)


@pytest.mark.slow
def test_a_session_carries_on_through_jumps_of_the_date(person, clock):
    person.configure(f'budgets.wall_time = "10m"\n{MARK}')
    agent, offsets, outputs = Agent(person), [], []
    for number, seconds in enumerate((0, HOUR, -3 * HOUR, 20 * YEAR, -40 * YEAR)):
        clock.jump(seconds)
        # Long enough for the watchdog to look.
        done = agent.sh(f"sleep {2.2 if seconds else 0}; govern exec mark word=w{number} --json")
        assert done.returncode == 0, done.stderr
        outputs.append(json.loads(done.stdout)["stdout"]["id"])
        offsets.append(clock.ahead)
    assert [agent.sh(f"govern output cat {name}").stdout.strip() for name in outputs] == marks(
        person.workspace
    )
    agent.end()
    launches = [entry for entry in sound_record(person) if entry["data"].get("purpose") == "command"]
    seen = [datetime.fromisoformat(entry["time"]).timestamp() - time.time() for entry in launches]
    assert seen == pytest.approx(offsets, abs=120)
    assert person.govern("receipt", "last").returncode == 0


@pytest.mark.slow
def test_after_a_suspend_the_session_is_attested_again_before_any_effect(person, clock):
    person.configure(MARK)
    agent = Agent(person)
    name = agent.approve(agent.ask("-- touch ran"))
    clock.suspend(agent.process, 8 * HOUR)
    done = agent.sh("govern exec mark word=awake")
    assert done.returncode == 0, done.stderr
    assert_refused(agent.resume(name), "APPROVAL_EXPIRED")
    agent.end()
    steps = [entry["data"].get("name", entry["kind"]) for entry in sound_record(person)]
    assert steps.index("renewal") < steps.index("mark")
    assert not (person.workspace / "ran").exists()


@pytest.mark.slow
def test_setting_the_date_back_neither_prolongs_an_approval_nor_hides_a_lockdown(person, clock):
    agent = Agent(person)
    name = agent.approve(agent.ask("-- touch ran"))
    agent.process.send_signal(signal.SIGSTOP)
    clock.jump(-HOUR)
    clock.suspend(agent.process, HOUR)
    assert_refused(agent.resume(name), "APPROVAL_EXPIRED")

    name = agent.approve(agent.ask("-- touch ran"))
    clock.jump(-60)
    for words in (("enter",), ("clear", "--yes")):
        assert person.govern("lockdown", *words).returncode == 0
    clock.jump(60)
    assert_refused(agent.resume(name), "APPROVAL_VOID")
    assert not (person.workspace / "ran").exists()
