"""The command line, outside a sandbox."""

import contextlib
import gc
import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Imports make little garbage, and looking for it there, or at the exit, is a fifth of a cold start.
    gc.set_threshold(100_000)
    from governor.cli.program import dispatch

    status = dispatch(sys.argv[1:])
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)
