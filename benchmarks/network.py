"""The proxy beside a direct connection and beside `srt`: `python benchmarks/network.py`.

One client runs uncontained, under `govern run` and under `srt`, against one mock, in a network
namespace that has only loopback. `srt` is installed from npm on first use, and needs socat and ripgrep.
"""

import json
import os
import platform
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from pyroute2 import IPRoute

from governor.egress import Egress
from policy.settings import Settings

NODE = "node-linux-" + {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
PEERS = ("@anthropic-ai/sandbox-runtime@0.0.84", f"{NODE}@22.24.0")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "govern-benchmarks/srt-0.0.84")
PEER = Path(__file__).with_name("network_peer.py")
PYTHON = "/usr/bin/python3"
# Not 127.0.0.1, which both sandboxes exempt from their proxies.
MOCK = "127.0.0.2:8000"
ROUNDS = 3
MIB = 1 << 20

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


def unused_egress() -> float:
    settings, times = Settings(), []
    for _ in range(300):
        listener = socket.create_server(("127.0.0.1", 0))
        start = time.perf_counter()
        egress = Egress(settings, secret=str.encode, note=print, guard=lambda: None)
        egress.start({egress.additions.ports[0]: listener}, -1)
        egress.close()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def compare(clients: dict[str, Client]) -> None:
    print(f"{'':<38}{'direct':>9}{'govern':>9}{'srt':>9}")
    for job, title in {
        "request": "request, new connection (ms)",
        "kept": "request, kept connection (ms)",
        "tunnel": "request, new tunnel (ms)",
        "download": "download through a tunnel (MiB/s)",
        "upload": "upload through a tunnel (MiB/s)",
    }.items():
        rounds = [[client.ask(job) for client in clients.values()] for _ in range(ROUNDS)]
        direct, govern, srt = map(statistics.median, zip(*rounds, strict=True))
        verdict = f"adds {govern - direct:.2f} ms" if "(ms)" in title else f"{govern / srt:.2f} x srt"
        print(f"{title:<38}{direct:>9.2f}{govern:>9.2f}{srt:>9.2f}   {verdict}")
    direct, service = clients["direct"].ask("request"), clients["govern"].ask("service")
    print(
        f"{'request to a service (ms)':<38}{direct:>9.2f}{service:>9.2f}{'':>9}   adds {service - direct:.2f} ms"
    )

    print("\n200 streams from a server that outruns its readers: memory (MiB of PSS)")
    wrapped = [clients["govern"], clients["srt"]]
    for jobs, title in [
        ((), "before"),
        (("open", "read 1"), "after 1 MiB each"),
        (("read 4",), "after 5 MiB each"),
        (("read 15",), "after 20 MiB each"),
    ]:
        for client in wrapped:
            for job in jobs:
                client.ask(job)
        print(f"{title:<47}" + "".join(f"{client.memory():>9.1f}" for client in wrapped))


def measure(home: Path) -> None:
    with IPRoute() as routes:
        routes.link("set", ifname="lo", state="up")
    (home / "project").mkdir()
    shutil.copy(PEER, home / "project")
    (home / ".config/govern").mkdir(parents=True)
    (home / ".config/govern/config.toml").write_text(SETTINGS)
    (home / ".srt-settings.json").write_text(json.dumps(SRT_SETTINGS))
    modules = CACHE / "node_modules"
    wrappers = {
        "direct": [],
        "govern": [str(Path(sys.executable).with_name("govern")), "run", "--"],
        "srt": [f"{modules}/{NODE}/bin/node", f"{modules}/@anthropic-ai/sandbox-runtime/dist/cli.js", "--"],
    }
    with subprocess.Popen([PYTHON, PEER, "server", MOCK], stdout=subprocess.PIPE) as server:
        assert server.stdout
        server.stdout.readline()
        clients = {name: Client(wrapper, home) for name, wrapper in wrappers.items()}
        try:
            compare(clients)
        finally:
            for client in clients.values():
                client.process.communicate()
            server.kill()
    print(f"\nmaking, starting and closing an unused proxy: {unused_egress():.2f} ms")


def main() -> None:
    if sys.argv[1:] == ["--isolated"]:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
            measure(Path(home))
        return
    if not (CACHE / "package-lock.json").exists():
        install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", str(CACHE)]
        subprocess.run([*install, *PEERS], check=True, stdout=sys.stderr)
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    os.execvp("unshare", [*unshare, sys.executable, __file__, "--isolated"])


if __name__ == "__main__":
    main()
