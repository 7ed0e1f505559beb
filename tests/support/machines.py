"""Machines and containers of the test's own, made of private namespaces. Root makes them."""

import shlex
import subprocess
import sys

import psutil

from support.person import GOVERN, Person

# Runs its arguments under a seccomp filter that allows everything, which is all that Tiber looks for.
PERMISSIVE = [
    sys.executable,
    "-Ic",
    "import os, pyseccomp as s, sys; s.SyscallFilter(s.ALLOW).load(); os.execvp(sys.argv[1], sys.argv[1:])",
]
ATTESTER_ACCOUNT = "bin"
_CAPABILITIES = "-all,+sys_ptrace,+dac_read_search"
_UNPRIVILEGED = ("setpriv", "--bounding-set=-sys_admin")
_INIT = "sh -c 'echo ready; while :; do sleep 600; done'"


class Resident(Person):
    """A person whose programs start in the namespaces of another process."""

    def __init__(self, person, pid, *prefix):
        vars(self).update(vars(person))
        account = (f"--reuid={self.account.pw_uid}", f"--regid={self.account.pw_gid}", "--clear-groups")
        enter = ("nsenter", "--target", str(pid), "--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup")
        # nsenter forks, and the fixture ends only the process that it started.
        self._enter = (
            *enter,
            *prefix,
            "setpriv",
            *account,
            "--pdeathsig=KILL",
            "env",
            "-C",
            str(self.workspace),
        )

    def _options(self, env=None, **options):
        options = super()._options(env, **options)
        return {
            name: value for name, value in options.items() if name not in ("user", "group", "extra_groups")
        }

    def host(self, *argv, **options):
        return super().host(*self._enter, *argv, **options)

    def spawn(self, *argv, **options):
        return super().spawn(*self._enter, *argv, **options)


class Namespaces:
    """They last until `root`'s fixture ends, or until `stop`."""

    def __init__(self, root, setup, *prefix):
        self._prefix = prefix
        start = "set -e; PATH=/usr/sbin:/usr/bin; ip link set lo up; mount -t tmpfs none /dev/shm"
        script = f"{start}; {setup}; exec {shlex.join(prefix)} {_INIT}"
        self._holder = root.spawn("unshare", "-mnpiu", "--mount-proc", "--kill-child", "sh", "-c", script)
        assert self._holder.stdout.readline() == "ready\n", self._holder.stderr.read()
        self.pid = psutil.Process(self._holder.pid).children()[0].pid

    def admit(self, person):
        return Resident(person, self.pid, *self._prefix)

    def change(self, script):
        """Run a script in here with all of root's authority."""
        subprocess.run(["nsenter", "-t", str(self.pid), "-m", "-n", "-p", "sh", "-ec", script], check=True)

    def stop(self):
        psutil.Process(self.pid).kill()
        self._holder.wait()


class Machine(Namespaces):
    """With an /etc/govern and a /run of its own, and a real attester under another account."""

    def __init__(self, root):
        super().__init__(
            root,
            "mount -t tmpfs -o mode=755 none /run; mkdir /run/govern /run/upper /run/work; "
            "mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work none /etc; "
            f"rm -rf /etc/govern; chown {ATTESTER_ACCOUNT} /run/govern",
        )
        self.admin = self.admit(root)
        self.key = self.admin.json("attest", "keys", "new", "attester", "--system")
        self.start_attester()

    def start_attester(self, *prefix):
        account = (f"--reuid={ATTESTER_ACCOUNT}", f"--regid={ATTESTER_ACCOUNT}", "--clear-groups")
        rights = (f"--{name}={_CAPABILITIES}" for name in ("bounding-set", "inh-caps", "ambient-caps"))
        self.change(f"install -m 400 -o {ATTESTER_ACCOUNT} {self.key['private_file']} /run/govern/key")
        serve = (GOVERN, "attest", "serve", "--key", "/run/govern/key")
        self._attester = self.admin.spawn("setpriv", *account, *rights, *prefix, *serve)
        assert "attesting at" in (said := self._attester.stderr.readline()), said
        (self.attester,) = psutil.Process(self._attester.pid).children()

    def stop_attester(self):
        self.attester.terminate()
        assert self._attester.wait() == 0


class Container(Namespaces):
    """Read-only but for a person's workspace, their state and a /tmp, as `docker run --read-only` makes one."""

    def __init__(self, root, person, then=":"):
        writable = [
            person.workspace,
            person.mkdir(person.state),
            person.mkdir(person.home / ".local/share/govern"),
        ]
        person.state.chmod(0o700)
        super().__init__(
            root,
            'findmnt -rno TARGET | grep -v "^/proc$\\|^/dev" | while read -r target; do '
            'mount -o remount,bind,ro "$target" || :; done; '
            + "".join(f"mount --bind {path} {path}; mount -o remount,bind,rw {path}; " for path in writable)
            + f"mount -t tmpfs none /tmp; {then}",
            *_UNPRIVILEGED,
        )
