"""The ledger's chain, without a database."""

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from attest import chain
from attest.envelope import seal
from policy.digest import canonical, digest_json
from policy.errors import Code
from support.decisions import refused
from support.ledgers import event

KEY = Ed25519PrivateKey.generate()


def linked(entries, end=chain.START):
    for entry in entries:
        yield (entry := chain.link(entry, end))
        end = entry.checkpoint


def drafts(*numbers):
    return [chain.draft(event(number=number), "then") for number in numbers]


ONE, TWO, THREE = linked(drafts(1, 2, 3))
END = THREE.checkpoint
(RENUMBERED,) = linked(drafts(2), chain.Checkpoint(2, ONE.hash))
(ASTRAY,) = linked(drafts(2), chain.Checkpoint(1, chain.START.hash))


def test_a_whole_chain_verifies_and_anyone_can_work_out_its_hashes():
    assert chain.verify_chain([ONE, TWO, THREE], END) == chain.Checkpoint(3, THREE.hash)
    said = ONE.as_json()
    assert said.pop("hash") == digest_json(said)


@pytest.mark.parametrize(
    ("entries", "signed"),
    [
        ([ONE, THREE], END),
        ([ONE, TWO], END),
        ([ONE, TWO, THREE], TWO.checkpoint),
        ([ONE, TWO, THREE], replace(END, seq=2)),
        ([ONE, TWO, THREE], replace(END, seq=4)),
        (list(linked(drafts(1, 0, 3))), END),
        ([ONE, RENUMBERED], RENUMBERED.checkpoint),
        ([ONE, ASTRAY], ASTRAY.checkpoint),
        *(
            ([ONE, replace(TWO, **{field: "{}"}), THREE], END)
            for field in ("time", "kind", "workspace", "run", "count", "body")
        ),
    ],
)
def test_any_other_chain_is_broken(entries, signed):
    assert refused(chain.verify_chain, entries, signed) is Code.LEDGER_BROKEN


def test_a_chain_extends_only_the_end_that_it_once_had():
    found = [refused(chain.check_extends, TWO.checkpoint, entry) for entry in (TWO, ASTRAY, None)]
    assert found == [None, Code.LEDGER_BROKEN, Code.LEDGER_BROKEN]


def test_a_checkpoint_counts_only_as_a_checkpoint_and_under_our_key():
    assert chain.read_checkpoint(chain.sign_checkpoint(END, KEY), KEY.public_key()) == END
    mistyped = seal(canonical({"seq": END.seq, "hash": END.hash}), KEY).encode()
    for document in (b"", mistyped, chain.sign_checkpoint(END, Ed25519PrivateKey.generate())):
        assert refused(chain.read_checkpoint, document, KEY.public_key()) is Code.LEDGER_BROKEN


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        *((value, value) for value in (None, True, 0.5, 2**53 - 1, [1, {"a": None}])),
        (-(2**53), "-9007199254740992"),
        *((float(text), text) for text in ("nan", "inf", "-inf")),
        ("caf\udce9", "caf\\udce9"),
        (b"a", "b'a'"),
    ],
    ids=ascii,
)
def test_what_json_cannot_hold_is_recorded_as_text(value, kept):
    assert chain.draft(event(value=value), "then").data == {"value": kept}


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {"a": inner}])
def test_an_event_is_cut_only_where_it_nests_too_deeply(wrap):
    def nested(value):
        for _ in range(31):
            value = wrap(value)
        return value

    for value, kept in ((b"", "b''"), (wrap(1), "[nested too deeply]")):
        assert chain.draft(event(value=nested(value)), "then").data == {"value": nested(kept)}


def test_an_odd_workspace_is_recorded_and_a_damaged_body_is_shown():
    assert chain.draft(event(workspace="/caf\udce9"), "then").workspace == "/caf\\udce9"
    assert replace(ONE, body="[]").data == {"unreadable": "[]"}
