"""A real systemd, booted as PID 1 of private namespaces. It shares only read-only programs with the machine."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import typer

import governor
from adapters.linux.evidence import mounts_of
from support.person import eventually

CHECKOUT = Path(__file__).parents[2]
# With these it could act on the kernel that it shares with the machine.
_WITHHELD = "sys_time sys_module sys_boot sys_rawio audit_control audit_read audit_write syslog wake_alarm"
# The root is a tmpfs. Of the machine's units it gets only targets, slices and the journal, and no generators.
_BOOT = """
echo $$ >"$cgroup/cgroup.procs"
exec unshare --pid --mount --net --uts --ipc --cgroup --kill-child sh -ec '
mount -t tmpfs -o mode=755 none "$root"; cd "$root"
mkdir -p usr etc/systemd/system proc sys dev run tmp var/tmp var/log var/lib home root srv src opt/govern old
chmod 1777 tmp var/tmp
share() { mkdir -p "$2"; mount --bind -o ro "$1" "$2"; }
share /usr usr
share "$checkout/contrib" src/contrib
for name in bin sbin lib lib64; do ln -s "usr/$name" "$name"; done
for name in lib/systemd/system lib/systemd/system-generators local/bin; do
    mount -t tmpfs -o mode=755 none "usr/$name"
done
(cd /usr/lib/systemd/system; cp *.target *.slice systemd-journald.service systemd-journald.socket "$root$PWD")

cp -a /etc/alternatives /etc/ld.so.cache /etc/login.defs /etc/pam.d /etc/security etc/
printf "root:x:0:0::/root:/bin/sh\\nnobody:x:65534:65534::/:/bin/false\\n" >etc/passwd
printf "root:x:0:\\nnogroup:x:65534:\\n" >etc/group
printf "[Unit]\\nDefaultDependencies=no\\nWants=systemd-journald.service\\n" >etc/systemd/system/default.target

"$python" -m venv --without-pip opt/govern
share "$packages" opt/govern/packages
share "$libraries" opt/govern/libraries
printf "/opt/govern/packages\\n/opt/govern/libraries\\n" >"$(echo opt/govern/lib/*/site-packages)/shared.pth"
printf "#!/opt/govern/bin/python\\nfrom governor.cli import main\\nmain()\\n" >opt/govern/bin/govern
chmod 755 opt/govern/bin/govern
ln -s /opt/govern/bin/govern usr/local/bin/

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
# A sandbox may mount a /proc only while one that is wholly visible exists.
mkdir -m 700 .hidden .hidden/proc
mount -t proc proc .hidden/proc
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 none dev
for name in null zero full random urandom tty; do cp -a "/dev/$name" dev/; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

pivot_root . old
umount -l /old
mount --make-rshared /
exec env -i container=other setpriv --bounding-set "$withheld" /usr/lib/systemd/systemd
'
"""


class Systemd:
    def __init__(self, root):
        unified = next(mount.target for mount in mounts_of(os.getpid()) if mount.filesystem == "cgroup2")
        own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
        self._cgroup = Path(tempfile.mkdtemp(prefix="systemd-test-", dir=unified + own))
        self._cgroup.chmod(0o755)
        self._root, self._init = root, None
        variables = {
            "PATH": "/usr/sbin:/usr/bin",
            "cgroup": self._cgroup,
            "root": root.mkdir("root"),
            "checkout": CHECKOUT,
            "python": os.path.realpath(sys.executable),
            "packages": Path(governor.__file__).parents[1],
            "libraries": Path(typer.__file__).parents[1],
            "withheld": ",".join(f"-{name}" for name in _WITHHELD.split()),
        }
        self._holder = root.spawn("sh", "-ec", _BOOT, env=variables, umask=0o022)

    def await_boot(self):
        def booted():
            assert self._holder.poll() is None, self._holder.stderr.read()
            return next(
                (c for c in psutil.Process(self._holder.pid).children() if c.name() == "systemd"), None
            )

        self._init = eventually(booted)
        self.files = Path(f"/proc/{self._init.pid}/root")
        eventually(lambda: self.attempt("systemctl is-system-running").stdout == "running\n")

    def attempt(self, script):
        """Run a script as root, in the copy of the checkout."""
        enter = ("nsenter", "--all", "--target", str(self._init.pid), "sh", "-ec", f"cd /src\n{script}")
        return self._root.host(*enter, env={"HOME": "/root", "PATH": "/usr/local/bin:/usr/sbin:/usr/bin"})

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, result.stdout + result.stderr + self.journal()
        return result.stdout.strip()

    def journal(self):
        return self.attempt("journalctl --output cat --lines 40").stdout

    def show(self, unit, name):
        return self.run(f"systemctl show -P {name} {shlex.quote(unit)}")

    def close(self):
        # The first process takes the rest along, and its parent waits for that.
        (self._init or self._holder).kill()
        self._holder.wait()
        remove = ["find", self._cgroup, "-depth", "-type", "d", "-delete"]
        eventually(lambda: subprocess.run(remove, capture_output=True).returncode == 0)
