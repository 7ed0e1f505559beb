"""Two published projects' own suites give the same results inside as outside, with no settings."""

import fcntl
import hashlib
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from support.kernel import CACHE
from support.person import PYTHON

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PIP = f"{sys.executable} -m pip --quiet"
# Each script leaves the archive, and the project in `project`.
CLICK = f"""
    {PIP} download --no-deps --no-binary click click==8.1.8
    mkdir project; tar -xf click-8.1.8.tar.gz -C project --strip-components 1
    {PYTHON} -m venv --without-pip project/.venv
    {PIP} --python project/.venv/bin/python install pytest==8.3.4 ./project
"""
SEND = """
    npm pack --silent @fastify/send@4.1.0
    mkdir project; tar -xf fastify-send-4.1.0.tgz -C project --strip-components 1
    npm install --silent --ignore-scripts --no-audit --prefix . @fastify/send@4.1.0 after@0.8.2 supertest@6.3.4
    mv node_modules project/
"""


def fetch(person, script, archive, sha256):
    """Make the workspace a repository that holds the project and what its tests need."""
    folder = CACHE / f"project-{hashlib.sha256(script.replace(PIP, '').encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            subprocess.run(["sh", "-ec", script], cwd=folder, check=True, umask=0o022)
            (folder / "complete").touch()
    assert hashlib.sha256((folder / archive).read_bytes()).hexdigest() == sha256
    assert person.host("cp", "-RP", f"{folder}/project/.", ".").returncode == 0
    person.git("init")


def results(person, script, pattern):
    """Each test's outcome and name, which must be the same on both sides."""
    inside, outside = person.sh(script, timeout=280), person.host("sh", "-c", script, timeout=280)
    assert (inside.returncode, outside.returncode) == (0, 0), inside.stdout[-3000:] + outside.stdout[-3000:]
    found = [sorted(re.findall(pattern, run.stdout, re.MULTILINE)) for run in (inside, outside)]
    assert found[0] == found[1]
    return found[0]


def test_click(person):
    digest = "ed53c9d8990d83c2a27deae68e4ee337473f6330c040a31d4225c9574d16096a"
    fetch(person, CLICK, "click-8.1.8.tar.gz", digest)
    found = results(
        person, ".venv/bin/python -m pytest -v", r"^(tests/.*) (PASSED|SKIPPED|XFAIL|FAILED|ERROR)"
    )
    assert Counter(outcome for _, outcome in found) == {"PASSED": 628, "SKIPPED": 21, "XFAIL": 1}


def test_fastify_send(person):
    digest = "dd2c334738dad921bc20acb0784c7f6aea5e91fac59a5a681c3fc0c06dee364c"
    fetch(person, SEND, "fastify-send-4.1.0.tgz", digest)
    found = results(person, "node --test --test-reporter=tap test/*.test.js", r"^ *(ok|not ok) \d+ - (.*)")
    outcomes = Counter(outcome for outcome, _ in found)
    # Some versions of Node count each file as a test too.
    assert (outcomes["ok"] >= 201, outcomes["not ok"]) == (True, 0)
