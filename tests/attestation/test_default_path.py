"""A run with the embedded attester pays for none of the others."""

import sys

from support.person import GOVERN

UNNEEDED = """
    attest.document attest.host attest.protocol attest.tiber attest.trust adapters.linux.attester_socket
    adapters.storage.key_files pyroute2 cryptography.hazmat.primitives.serialization
"""


def test_a_default_run_imports_nothing_external_or_host_only(person):
    result = person.host(sys.executable, "-X", "importtime", GOVERN, "run", "--", "true")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "attest.verifier" in imported) == (0, True)
    assert not imported & set(UNNEEDED.split())
