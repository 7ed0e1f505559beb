"""Run one target under libFuzzer, or each in turn. `scripts/fuzz` starts this."""

import argparse
import contextlib
import io
import subprocess
import sys
from pathlib import Path

import atheris

# atheris announces every module.
with (
    contextlib.redirect_stderr(io.StringIO()),
    atheris.instrument_imports(["adapters", "attest", "governor", "policy", "h11", "tomllib"]),
):
    from fuzz.targets import TARGETS, WORDS

parser = argparse.ArgumentParser("scripts/fuzz", description="Fuzz a parser, and stop at the first fault.")
parser.add_argument("store", type=Path, help=argparse.SUPPRESS)
parser.add_argument("target", nargs="?", default="all", choices=["all", *TARGETS])
parser.add_argument("seconds", nargs="?", default=60, type=int, help="for each target; 60 by default")
arguments = parser.parse_args()

if arguments.target == "all":
    for name in TARGETS:
        print(f"== {name}", file=sys.stderr)
        if status := subprocess.call(
            [sys.executable, "-m", "fuzz", arguments.store, name, str(arguments.seconds)]
        ):
            sys.exit(status)
    sys.exit()

check, seeds = TARGETS[arguments.target]
corpus = arguments.store / arguments.target
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds):
    (corpus / f"seed-{number}").write_bytes(seed)
words = arguments.store / "words"
words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in WORDS))

# A hang, or memory past the cap, is a fault like any other. libFuzzer saves the input and prints where.
options = {
    "max_total_time": arguments.seconds,
    "timeout": 10,
    "rss_limit_mb": 512,
    "max_len": 8192,
    "dict": words,
    "artifact_prefix": f"{corpus}-",
    "verbosity": 0,
    "print_final_stats": 1,
}
atheris.Setup([sys.argv[0], str(corpus), *(f"-{key}={value}" for key, value in options.items())], check)
atheris.Fuzz()
