"""What a released version wrote, every later one must read. Add files here; never change one."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from adapters.storage.ledger import Ledger
from adapters.storage.ledger_files import database_path
from attest.envelope import parse_envelope
from attest.receipt import verify_receipt
from support.ledgers import event, places_in, sql

RELEASED = Path(__file__).parent
KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))


def test_a_version_1_ledger_verifies_grows_and_agrees_with_its_receipt(tmp_path):
    places = places_in(tmp_path)
    database_path(places).parent.mkdir(parents=True)
    sql(places, (RELEASED / "ledger-v1.sql").read_text())
    receipt = verify_receipt(parse_envelope((RELEASED / "receipt-v1.json").read_bytes()), [KEY.public_key()])
    with Ledger(places, KEY) as ledger:
        assert str(ledger.verify()) == receipt.checkpoint
        ledger.append(event())
        assert ledger.verify().seq == 7
