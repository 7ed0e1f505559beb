"""Faults that need a process of their own: to fork from, or to hold a private mount."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

from adapters.storage.keys import embedded_key
from adapters.storage.ledger_reader import verified_snapshot
from policy.errors import Refusal
from support.ledgers import event, fill, open_ledger, places_in


def fork(job, *args):
    if pid := os.fork():
        return pid
    try:
        job(*args)
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def crowd(directory, writers, each):
    places, (gate, opener) = places_in(directory), os.pipe()

    def write(writer):
        os.close(opener)
        os.read(gate, 1)
        # Opening and closing often makes writers meet while SQLite folds its log away.
        for start in range(0, each, 9):
            with open_ledger(places) as ledger:
                for number in range(start, start + 9):
                    ledger.append(event(run=str(writer), number=number))

    def read():
        os.close(opener)
        os.read(gate, 1)
        for _ in range(40):
            with verified_snapshot(places, embedded_key(places).public_key()):
                time.sleep(0.01)

    children = [fork(read), *(fork(write, writer) for writer in range(writers))]
    os.close(opener)
    for pid in children:
        os.waitpid(pid, 0)


def kills(directory, count):
    def write(places, run, acknowledge):
        os.write(acknowledge, b"!")
        while True:
            with open_ledger(places) as ledger:
                for _ in range(3):
                    ledger.append(event(run=run), event(run=run))
                    os.write(acknowledge, b".")

    chance = random.Random(10)
    for number in range(count):
        # Every fourth victim makes a new ledger; the others inherit a crashed one.
        places, run = places_in(directory / str(number // 4)), str(number)
        heard, acknowledge = os.pipe()
        pid = fork(write, places, run, acknowledge)
        os.close(acknowledge)
        with open(heard, "rb", buffering=0) as pipe:
            said = pipe.read(1) + (pipe.read(1) if number % 2 else b"")
            time.sleep(chance.uniform(0, 0.02) * bool(number))
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            acknowledged = (said + pipe.read()).count(b".")
        with verified_snapshot(places, embedded_key(places).public_key()) as (ledger, _):
            assert len(list(ledger.entries(run=run))) in (2 * acknowledged, 2 * acknowledged + 2)
        print(acknowledged)


def full_disk(directory):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=512k,mode=700", "tmpfs", directory], check=True)
    ballast = directory / "ballast"
    for room in range(0, 200_000, 8192):
        for existing in (0, 1):
            places = places_in(directory / "home")
            embedded_key(places)
            acknowledged = existing and fill(places, existing).seq
            with contextlib.suppress(OSError):
                ballast.write_bytes(bytes(1 << 20))
            os.truncate(ballast, ballast.stat().st_size - room)
            try:
                with open_ledger(places) as ledger:
                    while True:
                        ledger.append(event())
                        acknowledged += 1
            except Refusal as refusal:
                print(refusal.code)
            ballast.unlink()
            with open_ledger(places) as ledger:
                ledger.append(event())
                assert ledger.verify().seq == acknowledged + 1
            subprocess.run(["rm", "-r", places.home], check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *map(int, sys.argv[3:]))
