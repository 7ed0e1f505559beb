"""Without any one of its layers, no sandbox is made and none is attested."""

import pytest

from support.kernel import capped, install_bwrap
from support.person import GOVERN, assert_refused

COMPLAINTS = {
    "bubblewrap": "No permissions to create new namespace, likely because the kernel does not allow it",
    "seccomp": "prctl(PR_SET_SECCOMP) reported EINVAL.",
}


@pytest.mark.parametrize(
    ("layer", "code"),
    [
        ("bubblewrap", "USERNS_BLOCKED"),
        ("landlock", "LANDLOCK_UNAVAILABLE"),
        ("seccomp", "SECCOMP_UNAVAILABLE"),
    ],
)
@pytest.mark.slow
def test_nothing_runs_and_nothing_is_attested(person, layer, code):
    def traces():
        attested = '"attestation"' in person.govern("log", "show", "--json").stdout
        return (person.workspace / "marker").exists(), attested

    whole = person.env["PATH"]
    if layer in COMPLAINTS:
        install_bwrap(person, f'#!/bin/sh\necho "bwrap: {COMPLAINTS[layer]}" >&2\nexit 1\n')
    govern = capped(0) if layer == "landlock" else [GOVERN]
    assert_refused(person.host(*govern, "run", "--", "touch", "marker"), code)
    assert traces() == (False, False)
    person.sh("touch marker", env={"PATH": whole})
    assert traces() == (True, True)
