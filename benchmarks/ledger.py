"""What the ledger costs, empty and with 100,000 entries: `python benchmarks/ledger.py`."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from adapters.storage.keys import embedded_key
from adapters.storage.ledger import Ledger
from adapters.storage.places import Places
from policy.events import Event, Kind

ENTRIES = 100_000
ROUNDS = 300


def launch(run: str) -> Event:
    data = {"sandbox": "1", "purpose": "command", "name": "test", "argv": ["pytest", "-q"], "cwd": "/work"}
    return Event(Kind.LAUNCH, "/work", run, data)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def compare(name: str, empty: Callable[[], object], full: Callable[[], object]) -> None:
    pairs = [(seconds(empty), seconds(full)) for _ in range(ROUNDS)]
    small, large = (statistics.median(column) * 1000 for column in zip(*pairs, strict=True))
    print(f"{name:<22}{small:>9.3f} ms{large:>9.3f} ms{large / small:>7.2f}")


def session(places: Places) -> None:
    with Ledger(places, embedded_key(places)) as ledger:
        ledger.append(launch("new"))


def main() -> None:
    # Not /tmp, which may be memory: the sync is most of the cost.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        base = Path(directory)
        empty, full = (Places(base, base, base / name) for name in ("empty", "full"))
        with Ledger(full, embedded_key(full)) as ledger:
            for run in range(ENTRIES // 100):
                ledger.append(*[launch(f"{hash(str(run)):x}")] * 100)
        print(f"{'':<22}{'empty':>12}{ENTRIES:>12,}{'ratio':>7}")
        compare("open, append, close", partial(session, empty), partial(session, full))
        with Ledger(empty, embedded_key(empty)) as one, Ledger(full, embedded_key(full)) as other:
            event, denial = launch("new"), Event(Kind.DENIAL, "/work", "new", {"code": "HOST_DENIED"})
            compare("append", partial(one.append, event), partial(other.append, event))
            compare("note", partial(one.note, denial), partial(other.note, denial))
            print(f"verifying {ENTRIES:,} entries: {seconds(other.verify):.2f} s")


if __name__ == "__main__":
    main()
