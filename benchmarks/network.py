"""The proxy beside a direct connection and beside `srt`: `python benchmarks/network.py`.

One client runs uncontained, under `govern run` and under `srt`, against one mock, in a network
namespace that has only loopback. `srt` is installed from npm on first use, and needs socat and ripgrep.
Exits 1 if a target is missed.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from peers import isolate

PEER = Path(__file__).with_name("network_peer.py")
PYTHON = "/usr/bin/python3"
# Not 127.0.0.1, which both sandboxes exempt from their proxies.
MOCK = "127.0.0.2:8000"
ROUNDS = 3
MIB = 1 << 20
MAX_ADDED_MS, MAX_GROWTH = 2, 1.1
JOBS = {
    "request": "request, new connection (ms)",
    "kept": "request, kept connection (ms)",
    "tunnel": "request, new tunnel (ms)",
    "service": "request to a service (ms)",
    "download": "download through a tunnel (MiB/s)",
    "upload": "upload through a tunnel (MiB/s)",
}
STREAMING = {
    "memory, no stream (MiB of PSS)": (),
    "memory, 200 streams after 1 MiB each": ("open", "read 1"),
    "memory, 200 streams after 10 MiB each": ("read 9",),
}

SETTINGS = f"""
network = {{ allow = ["{MOCK}"], services = ["anthropic"] }}
services.anthropic = {{ origin = "http://{MOCK}", paths = ["/*"] }}
"""
SRT_SETTINGS = {
    "network": {"allowedDomains": [MOCK], "deniedDomains": []},
    "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
}


class Client:
    """The measuring client, started once in its sandbox and given one job a line."""

    def __init__(self, wrapper: list[str], home: Path) -> None:
        env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "ANTHROPIC_API_KEY": "sk-benchmark-dummy-key"}
        argv = [*wrapper, PYTHON, "-u", PEER.name, "client", MOCK]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            argv, cwd=home / "project", env=env, stdin=pipe, stdout=pipe, text=True
        )

    def ask(self, job: str) -> float:
        assert self.process.stdin
        assert self.process.stdout
        print(job, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def memory(self) -> float:
        """MiB resident in the wrapper and its helpers, without the client."""
        top = psutil.Process(self.process.pid)
        helpers = [p for p in top.children(recursive=True) if p.cmdline()[:2] != [PYTHON, "-u"]]
        return sum(process.memory_full_info().pss for process in (top, *helpers)) / MIB


def compare(clients: dict[str, Client]) -> bool:
    """Print the table, and say whether the targets hold."""
    met = True
    print(f"{'':<38}{'direct':>9}{'govern':>9}{'srt':>9}")
    for job, title in JOBS.items():
        # Only govern has services, so the others make a plain request.
        jobs = {name: "request" if job == "service" and name != "govern" else job for name in clients}
        rounds = [[clients[name].ask(each) for name, each in jobs.items()] for _ in range(ROUNDS)]
        direct, govern, srt = map(statistics.median, zip(*rounds, strict=True))
        timed = "(ms)" in title
        verdict = f"adds {govern - direct:.2f} ms" if timed else f"{govern / srt:.2f} x srt"
        met &= govern - direct < MAX_ADDED_MS if timed else govern >= srt
        print(f"{title:<38}{direct:>9.2f}{govern:>9.2f}{srt:>9.2f}   {verdict}")
    # In this namespace only. Receive buffers for 200 streams could take most of the machine's TCP memory.
    Path("/proc/sys/net/ipv4/tcp_rmem").write_text(f"4096 131072 {MIB}")
    ours, theirs = memory_of_streams(clients["govern"]), memory_of_streams(clients["srt"])
    for title, govern, srt in zip(STREAMING, ours, theirs, strict=True):
        print(f"{title:<47}{govern:>9.1f}{srt:>9.1f}")
    return met and ours[-1] <= ours[1] * MAX_GROWTH


def memory_of_streams(client: Client) -> list[float]:
    """The server outruns the readers, so whatever a proxy is willing to buffer, it does."""
    sizes = []
    for jobs in STREAMING.values():
        for job in jobs:
            client.ask(job)
        sizes.append(client.memory())
    client.ask("close")
    return sizes


def measure(home: Path, srt: list[str]) -> bool:
    (home / "project").mkdir()
    shutil.copy(PEER, home / "project")
    (home / ".config/govern").mkdir(parents=True)
    (home / ".config/govern/config.toml").write_text(SETTINGS)
    (home / ".srt-settings.json").write_text(json.dumps(SRT_SETTINGS))
    wrappers = {
        "direct": [],
        "govern": [str(Path(sys.executable).with_name("govern")), "run", "--"],
        "srt": srt,
    }
    with subprocess.Popen([PYTHON, PEER, "server", MOCK], stdout=subprocess.PIPE) as server:
        assert server.stdout
        server.stdout.readline()
        clients = {name: Client(wrapper, home) for name, wrapper in wrappers.items()}
        try:
            return compare(clients)
        finally:
            for client in clients.values():
                client.process.communicate()
            server.kill()


def main() -> None:
    srt = isolate()["srt"]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        sys.exit(0 if measure(Path(home), srt) else 1)


if __name__ == "__main__":
    main()
