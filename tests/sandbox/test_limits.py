from support.person import GOVERN, PYTHON, assert_refused

FORKS = (
    "import os, time\nmade = 0\ntry:\n    while made < 40:\n"
    "        os.fork() or (time.sleep(60), os._exit(0))\n        made += 1\nexcept OSError: pass\nprint(made)"
)
ALLOCATE = "b'x' * (200 << 20)"


def python(person, script):
    return person.govern("run", "--", PYTHON, "-c", script)


def test_the_number_of_processes_is_limited(anyone):
    assert python(anyone, FORKS).stdout == "40\n"
    anyone.configure("[limits]\nprocesses = 20\nrequired = ['processes']")
    assert 10 < int(python(anyone, FORKS).stdout) < 20


def test_memory_is_limited(anyone):
    assert python(anyone, ALLOCATE).returncode == 0
    anyone.configure("[limits]\nmemory = '100MiB'")
    assert python(anyone, ALLOCATE).returncode in (1, 137)
    assert python(anyone, "pass").returncode == 0


def test_cpu_time_and_temporary_space_are_limited(person):
    script = "head -c 2M /dev/zero >/tmp/x && echo fits; head -c 2M /dev/zero >/dev/shm/x && echo fits"
    assert person.sh(script).stdout == "fits\nfits\n"
    person.configure("[limits]\ntmp = '1MiB'\ncpu_time = '1s'")
    result = person.sh(f"{script}; while :; do :; done")
    assert (result.stdout, result.returncode) == ("", 137)


def test_a_required_limit_that_cannot_be_enforced_is_a_refusal(root):
    root.configure("[limits]\nmemory = '1GiB'\nrequired = ['memory']")
    assert root.json("status")["limits"]["memory"]["enforced"]
    without = ("unshare", "-m", "sh", "-c", 'umount -R /sys/fs/cgroup && exec "$@"', "sh", GOVERN)
    assert_refused(root.host(*without, "run", "--", "true"), "LIMIT_UNENFORCEABLE")
    assert "not enforced" in root.host(*without, "status").stdout
