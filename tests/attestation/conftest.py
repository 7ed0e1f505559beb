import contextlib

import pytest

from support.attestation import ScriptedAttester
from support.machines import Machine


@pytest.fixture
def machine(root):
    return Machine(root)


@pytest.fixture
def scripted():
    """Gives a person a scripted attester."""
    with contextlib.ExitStack() as stack:
        yield lambda person, **scope: stack.enter_context(
            contextlib.closing(ScriptedAttester(person, **scope))
        )
