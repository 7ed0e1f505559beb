"""How much later a session starts in a large repository than in a small one, or in a plain directory.

    python benchmarks/repository.py [--files 50000] [--refs 5000] [--rounds 7]

A start is the time until the program's first byte. Exits 1 if one is over 200 ms later than in the plain directory.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

GOVERN = str(Path(sys.executable).with_name("govern"))
MAX_GROWTH_MS = 200
IDLE_SECONDS = 10
COMMITTER = "committer Bench <bench@example.invalid> 1700000000 +0000"


def build(git, files, refs):
    """Every file has its own content, and every ref its own commit."""
    stream = [f"commit refs/heads/main\nmark :1\n{COMMITTER}\ndata 5\nStart\n"]
    for n in range(files):
        stream.append(f"M 644 inline src/{n // 1000}/{n // 20}/file{n}.txt\ndata <<END\nfile {n}\nEND\n")
    for n in range(refs - 1):
        kind = ("heads", "tags", "remotes/origin")[n % 3]
        stream.append(f"commit refs/{kind}/r{n}\n{COMMITTER}\ndata <<END\nref {n}\nEND\nfrom :1\n")
    git("init", "-q", "-b", "main")
    git("fast-import", "--quiet", input="".join(stream), text=True)
    git("reset", "-q", "--hard")


def session(workspace, env):
    """Milliseconds to the start, and from there to govern's exit."""
    began = time.perf_counter()
    argv = [GOVERN, "run", "--", "sh", "-c", "test -w .git && echo private || echo none"]
    with subprocess.Popen(
        argv, cwd=workspace, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as run:
        said = run.stdout.readline()
        started = time.perf_counter()
    assert (run.returncode, said) == (0, b"private\n" if (workspace / ".git").exists() else b"none\n")
    return (started - began) * 1000, (time.perf_counter() - started) * 1000


def idle(workspace, env):
    """The supervisor's share of one core, in percent, while its session does nothing."""
    argv = [GOVERN, "run", "--", "sh", "-c", "echo; cat"]
    with subprocess.Popen(argv, cwd=workspace, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        time.sleep(1)
        return psutil.Process(run.pid).cpu_percent(IDLE_SECONDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--refs", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        home = Path(scratch)
        plain, small, large = workspaces = [home / name for name in ("plain", "small", "large")]
        for workspace in workspaces:
            workspace.mkdir()
        env = {"HOME": scratch, "PATH": os.environ["PATH"]}
        (home / ".gitconfig").write_text(
            "[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n"
        )

        def git(workspace, *args, **more):
            subprocess.run(["git", *args], cwd=workspace, env=env, check=True, **more)

        def in_both(*args):
            git(small, *args)
            git(large, *args)

        def forget():
            for state in home.glob(".local/state/govern/workspaces/*/git"):
                shutil.rmtree(state)

        build(partial(git, small), 10, 1)
        build(partial(git, large), options.files, options.refs)
        session(plain, env)
        cases = {
            "first session": forget,
            "nothing changed": lambda: None,
            "after a commit on the host": lambda: in_both("commit", "-q", "--allow-empty", "-m", "More"),
        }
        worst, shares = 0, {"no repository": idle(plain, env)}
        columns = ("no repo", "small", "large", "over none", "over small", "ratio", "large end")
        print(f"{'milliseconds':40}" + "".join(f"{column:>11}" for column in columns))
        for storage in ("loose", "packed"):
            for name, before in cases.items():
                rounds = []
                for _ in range(options.rounds):
                    before()
                    rounds.append((session(plain, env)[0], session(small, env)[0], *session(large, env)))
                none, few, start, end = map(statistics.median, zip(*rounds, strict=True))
                worst = max(worst, start - none)
                times = "".join(f"{ms:11.0f}" for ms in (none, few, start, start - none, start - few))
                print(f"{f'{storage} refs, {name}':40}{times}{start / none:11.2f}{end:11.0f}", flush=True)
            shares[f"{storage} refs"] = idle(large, env)
            in_both("pack-refs", "--all")
        print("idle, of one core:", ", ".join(f"{name} {share:.1f}%" for name, share in shares.items()))
    sys.exit(worst > MAX_GROWTH_MS)


if __name__ == "__main__":
    main()
