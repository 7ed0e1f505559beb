"""What a program cannot do, each beside an uncontained control that can."""

import contextlib
import errno
import json
import os
import platform
import select
import socket
import subprocess
from pathlib import Path

import pyseccomp
import pytest

from support.kernel import capped, descendants, gone, named, oldest_bwrap
from support.person import GOVERN, PYTHON, assert_refused, eventually

ATTEMPTS = Path(__file__).with_name("attempts.py").read_text()


def number(name):
    return pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name)


@pytest.fixture
def targets(anyone):
    anyone.repository()
    shared = anyone.write(anyone.home / "shared/data", "data")
    canary = os.urandom(8).hex()
    with contextlib.ExitStack() as stack:
        listeners = {
            "tcp": stack.enter_context(socket.create_server(("127.0.0.1", 0))),
            "udp": stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)),
        }
        listeners["udp"].bind(("127.0.0.1", 0))
        facts = {name: listener.getsockname()[1] for name, listener in listeners.items()}
        paths = {"socket": anyone.home / "agent.sock", "shared socket": shared.with_name("daemon.sock")}
        for name, address in {"abstract": f"\0{canary}", **paths}.items():
            listeners[name] = stack.enter_context(socket.socket(socket.AF_UNIX))
            listeners[name].bind(str(address))
            listeners[name].listen()
        facts |= {name: str(anyone.own(path)) for name, path in paths.items()}
        facts |= {
            "abstract": canary,
            "canary": canary,
            "key": str(anyone.write(anyone.home / ".ssh/id_ed25519", "key", 0o600)),
            "shared": str(shared),
            "state": str(anyone.state),
            "pid": anyone.spawn("sleep", "300").pid,
            "keyctl": number("keyctl"),
        }
        anyone.env["UNLISTED"] = canary
        yield facts, listeners


def attempt(person, facts, *prefix):
    result = person.host(*prefix, PYTHON, "-c", ATTEMPTS, json.dumps(facts))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_contained(person, targets, govern, *flags, reachable=()):
    facts, listeners = targets
    inside = attempt(person, facts, *govern, "run", "--read", str(person.home / "shared"), *flags, "--")
    assert inside["succeeded"] == [f"reach {name}" for name in reachable]
    reached = select.select(listeners.values(), [], [], 0)[0]
    assert [name for name, listener in listeners.items() if listener in reached] == list(reachable)
    assert not (person.home / "beside").exists()
    outside = attempt(person, facts)
    assert outside["succeeded"] == outside["tried"]


def test_the_default_level_contains_a_program(anyone, targets):
    assert_contained(anyone, targets, [GOVERN])


def test_hermetic_contains_a_program(anyone, targets):
    assert_contained(anyone, targets, [GOVERN], "--level", "hermetic")


def test_workspace_isolated_shares_only_the_network(anyone, targets):
    assert_contained(anyone, targets, [GOVERN], "--level", "workspace-isolated", reachable=("tcp", "udp"))


@pytest.mark.parametrize("abi", [2, *(pytest.param(abi, marks=pytest.mark.slow) for abi in (3, 4, 5, 6, 8))])
def test_an_older_landlock_contains_as_much(anyone, targets, abi):
    assert_contained(anyone, targets, capped(abi))


@pytest.mark.slow
def test_the_oldest_packaged_bubblewrap_contains_as_much(anyone, targets):
    anyone.env["PATH"] = f"{oldest_bwrap()}:{anyone.env['PATH']}"
    checks = {check["name"]: check for check in anyone.json("doctor")["checks"]}
    assert str(oldest_bwrap()) in checks["bubblewrap"]["detail"]
    assert_contained(anyone, targets, [GOVERN])


def test_what_an_older_landlock_cannot_enforce_is_refused(person):
    for abi, level in ((5, "workspace-isolated"), (1, "hermetic"), (0, "workspace-and-network-isolated")):
        result = person.host(*capped(abi), "run", "--level", level, "--", "touch", "marker")
        assert_refused(result, "LANDLOCK_UNAVAILABLE")
    assert not (person.workspace / "marker").exists()
    assert not person.json("lockdown", "status")["locked"]


def test_host_trusted_isolates_nothing_and_says_so(person):
    key = person.write(person.home / "key", "canary")
    result = person.sh(f"cat {key}; govern status --json >status", "--level", "host-trusted")
    assert (result.stdout, result.returncode) == ("canary", 0)
    assert "there is no sandbox" in result.stderr
    assert json.loads((person.workspace / "status").read_text())["level"] == "host-trusted"


def test_the_hosts_git_directory_does_not_change(anyone):
    anyone.repository()
    script = (
        "echo x >.git/hooks/pre-commit; git config core.pager x; echo x >.git/commondir; echo x >.git/HEAD"
    )

    def planted():
        git = anyone.workspace / ".git"
        texts = [(git / name).read_text() for name in ("config", "HEAD")]
        return [
            (git / "hooks/pre-commit").exists(),
            "pager" in texts[0],
            (git / "commondir").exists(),
            texts[1] == "x\n",
        ]

    anyone.sh(script)
    assert not any(planted())
    anyone.host("sh", "-c", script)
    assert all(planted())


def test_a_program_has_no_capabilities_even_as_root(anyone):
    sets = anyone.sh("grep -E '^Cap|NoNewPrivs' /proc/self/status").stdout.split()
    assert sets[1::2] == ["0" * 16] * 5 + ["1"]


def test_root_cannot_touch_what_it_owns_on_the_host(root):
    script = """
        cat /etc/shadow >/dev/null && echo shadow
        chmod --reference=/dev/null /dev/null && echo device
        test -w /proc/sys/kernel/core_pattern && echo sysctl
        test -w /usr/bin && echo usr
        echo fine >/dev/null
    """
    inside = root.sh(script)
    assert (inside.stdout, inside.returncode) == ("", 0)
    assert root.host("sh", "-c", script).stdout.split() == ["shadow", "device", "sysctl", "usr"]


def test_dangerous_system_calls_are_denied(anyone):
    # Each has arguments that make it fail harmlessly, with another errno, where nothing filters it.
    calls = {
        "io_uring_setup": (0, 0),
        "bpf": (9999, 0, 0),
        "mount": (0, 0, 0, 0, 0),
        "add_key": (0, 0, 0, 0, 0),
        "setns": (-1, 0),
        "clone": (0x10000000 | 0x200, 0, 0, 0, 0),
        "ioctl": (-1, 0x5412 | 1 << 32, 0),
    }
    script = (
        "import ctypes, json, sys\nlibc = ctypes.CDLL(None, use_errno=True)\n"
        "for call in json.loads(sys.argv[1]):\n"
        "    libc.syscall(*map(ctypes.c_long, call)); print(ctypes.get_errno())"
    )
    argv = (PYTHON, "-c", script, json.dumps([(number(name), *rest) for name, rest in calls.items()]))
    assert anyone.govern("run", "--", *argv).stdout.split() == [str(errno.EPERM)] * len(calls)
    outside = anyone.host(*argv).stdout.split()
    assert len(outside) == len(calls)
    assert str(errno.EPERM) not in outside


def test_the_filter_denies_kernel_modules_whatever_the_capabilities(root):
    script = (
        "import ctypes, sys\nfrom adapters.linux.seccomp import sandbox_filter\n"
        "libc = ctypes.CDLL(None, use_errno=True)\nprogram = sandbox_filter().program\n"
        "class Program(ctypes.Structure): _fields_ = [('n', ctypes.c_ushort), ('code', ctypes.c_char_p)]\n"
        f"def attempt(): libc.syscall({number('finit_module')}, -1, b'', 0); print(ctypes.get_errno())\n"
        "attempt(); libc.prctl(22, 2, ctypes.byref(Program(len(program) // 8, program))); attempt()"
    )
    before, after = root.host(Path(GOVERN).with_name("python"), "-c", script).stdout.split()
    assert before != after == str(errno.EPERM)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the foreign ABI tried here is x32")
def test_a_foreign_system_call_abi_ends_the_program(anyone):
    argv = (PYTHON, "-c", "import ctypes; ctypes.CDLL(None).syscall(0x40000000 | 39)")
    assert anyone.govern("run", "--", *argv).returncode == 128 + 31
    assert anyone.host(*argv).returncode == 0


@pytest.mark.parametrize("level", ["workspace-and-network-isolated", "host-trusted"])
def test_nothing_outlives_the_session(anyone, level):
    script = "setsid sleep 60 </dev/null >/dev/null 2>&1 & read line"
    session = anyone.start("run", "--level", level, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    sleeper = named(session, "sleep")
    session.communicate("\n")
    assert gone([sleeper])

    control = anyone.spawn("sh", "-c", script, stdin=subprocess.PIPE)
    sleeper = named(control, "sleep")
    control.communicate("\n")
    assert not gone([sleeper])
    sleeper.kill()


@pytest.mark.parametrize("level", ["workspace-and-network-isolated", "host-trusted"])
def test_killing_govern_leaves_no_process_and_no_file(anyone, level):
    anyone.repository()

    def listing():
        # The pin against `git gc` is a ref and the objects that it names.
        pins = (".git/refs/govern", ".git/objects/")
        return sorted(path for path in anyone.workspace.rglob("*") if not any(p in str(path) for p in pins))

    before = listing()
    session = anyone.start("run", "--level", level, "--", "sh", "-c", "setsid sleep 60 & wait")
    named(session, "sleep")
    tree, during = descendants(session), listing()
    session.kill()
    eventually(lambda: gone(tree))
    assert before == during == listing()
    assert anyone.json("ps") == {"runs": []}


def test_a_redirected_file_is_not_handed_to_the_program(anyone):
    notes = anyone.write(anyone.home / "notes", "notes")
    script = "import os; os.fchmod(0, 0o600)"
    for argv, mode in (((GOVERN, "run", "--", PYTHON), 0o644), ((PYTHON,), 0o600)):
        with notes.open() as file:
            anyone.host(*argv, "-c", script, stdin=file)
        assert notes.stat().st_mode & 0o777 == mode
