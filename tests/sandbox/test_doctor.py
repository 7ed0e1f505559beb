import json

from support.kernel import capped, lying_bwrap
from support.person import GOVERN, assert_refused


def by_name(result):
    return {check["name"]: check for check in json.loads(result.stdout)["checks"]}


def test_a_sound_host_passes_and_shows_its_network(anyone):
    result = anyone.govern("doctor", "--json", cwd=anyone.home)
    checks = by_name(result)
    assert (result.returncode, json.loads(result.stdout)["ok"]) == (0, True)
    assert checks["canaries"]["status"] == "ok"
    assert "lo up" in checks["network"]["detail"]
    assert "127.0.0.0/8 on lo" in checks["network"]["detail"]


def test_it_says_what_stands_in_for_a_newer_landlock(person):
    checks = by_name(person.host(*capped(2), "doctor", "--json"))
    assert (checks["landlock"]["status"], checks["canaries"]["status"]) == ("warn", "ok")
    assert "workspace-isolated is refused" in checks["landlock"]["detail"]
    table = person.host(*capped(0), "doctor")
    assert table.returncode == 1
    assert "fix: use Linux 5.19" in table.stdout


def test_a_lying_bubblewrap_fails_it_and_latches_nothing(person):
    lying_bwrap(person, "drop('--unshare-net')")
    assert "EVIDENCE_MISMATCH" in by_name(person.govern("doctor", "--json"))["attestation"]["detail"]
    assert not person.json("lockdown", "status")["locked"]


def test_it_survives_broken_settings_and_state(person):
    person.configure("levle = 3")
    person.write(person.state, "not a directory")
    result = person.govern("doctor", "--json")
    checks = by_name(result)
    assert (result.returncode, checks["settings"]["status"], checks["state"]["status"]) == (1, "fail", "fail")
    assert all(check["hint"] for check in checks.values() if check["status"] == "fail")


def test_a_missing_bubblewrap_or_libseccomp_is_named(root):
    for files, check, code in (
        ("/usr/bin/bwrap", "bubblewrap", "BWRAP_MISSING"),
        ("/usr/lib/*/libseccomp.so.2.*", "seccomp", "SECCOMP_UNAVAILABLE"),
    ):
        without = ("unshare", "-m", "sh", "-c", f'mount --bind /dev/null {files} && exec "$@"', "sh", GOVERN)
        assert "apt-get install" in by_name(root.host(*without, "doctor", "--json"))[check]["hint"]
        assert_refused(root.host(*without, "run", "--", "touch", "marker"), code)
    assert not (root.workspace / "marker").exists()
