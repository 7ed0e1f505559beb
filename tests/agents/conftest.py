import ctypes
import os
import subprocess

import pytest

from support.model import Model

CLONE_NEWNET = 0x40000000


@pytest.fixture
def model(root):
    """A scripted model. It, the test and all that the test starts have a network with only loopback."""
    libc = ctypes.CDLL(None)
    original = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    assert libc.unshare(CLONE_NEWNET) == 0
    try:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        model = Model()
        yield model
        model.close()
    finally:
        assert libc.setns(original, CLONE_NEWNET) == 0
        os.close(original)
