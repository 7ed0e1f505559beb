"""Secrets and masks: the canary appears in no output and in nothing stored."""

import os

import pytest

from support.kernel import named
from support.person import assert_refused

CANARY = "canary-3f9a1c7e"


def stored(person):
    return [
        path for path in person.state.rglob("*") if path.is_file() and CANARY.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize(
    "source",
    [
        'variable = "SOURCE"',
        'file = "~/vault/token"',
        'credential = "token"',
        'command = ["printenv", "SOURCE"]',
    ],
)
def test_a_secret_reaches_only_what_names_it_and_is_redacted(person, source):
    vault = person.write(person.home / "vault/token", f"{CANARY}\n", 0o600).parent
    person.env |= {"SOURCE": CANARY, "CREDENTIALS_DIRECTORY": str(vault)}
    # In two writes, so that it crosses a chunk boundary.
    script = "printf %s ${T%-*}; sleep .1; echo -${T#*-}; echo ${#T}"
    person.configure(
        f"secrets.token.{source}\ncommands.with = {{ argv = ['sh', '-c', '{script}'], env.secrets.T = 'token' }}\n"
        "commands.without.argv = ['env']"
    )
    person.write("leaked", CANARY)
    result = person.sh("govern exec with --json; govern exec without; env; govern exec $(cat leaked)")
    assert f'{len(CANARY)}\\n", "truncated": false, "redacted": true' in result.stdout
    assert CANARY not in result.stdout + result.stderr
    assert [path.parent.name for path in stored(person)] == []


def test_a_secrets_variable_and_file_are_kept_from_wide_grants(person):
    person.write(person.home / "vault/token", CANARY, 0o600)
    person.configure(
        'env.pass = ["*"]\nfiles.read = ["~/vault"]\nsecrets = { a.variable = "A", b.file = "~/vault/token" }'
    )
    result = person.sh(f"env; cat {person.home}/vault/token", env={"A": CANARY, "B": "plain"})
    assert ("B=plain" in result.stdout, CANARY in result.stdout) == (True, False)


def test_a_secrets_command_is_never_the_workspaces(person):
    person.write("bin/pass", f"#!/bin/sh\ntouch {person.home}/ran; echo x", 0o755)
    person.configure('secrets.s.command = ["pass"]\nenv.secrets.S = "s"')
    assert_refused(
        person.sh("true", env={"PATH": f"{person.workspace}/bin:bin:/usr/bin"}), "SECRET_UNAVAILABLE"
    )
    assert not (person.home / "ran").exists()


def test_hidden_files_directories_and_globs_cannot_be_read_or_moved(anyone):
    anyone.repository()
    files = [anyone.write(name, CANARY) for name in (".env", "keys/a", "deep/er/site.pem")]
    script = "cat .env keys/a; mv deep deep2; mv .env x; grep -r canary- ."
    anyone.configure(
        f'files.hide = [".env", "keys/", "**/*.pem", "absent"]\ncommands.c.argv = ["sh", "-c", "{script}"]'
    )
    result = anyone.sh(f"{script}; govern exec c; cat README")
    assert (result.stdout, stored(anyone)) == ("fixture\n", [])
    assert [file.read_text() for file in files] == [CANARY] * 3
    assert not (anyone.workspace / "absent").exists()
    assert anyone.host("sh", "-c", script).stdout.count(CANARY) == 5


def test_closing_a_directory_does_not_lift_a_mask(person):
    person.write("deep/site.pem", CANARY)
    person.configure('files.hide = ["**/*.pem"]')
    person.sh("chmod 100 deep")
    result = person.sh("cat deep/site.pem")
    assert CANARY not in result.stdout
    assert_refused(result, "HIDE_INVALID")


def test_a_tracked_file_cannot_be_hidden(person):
    person.repository()
    person.configure('files.hide = ["READ*"]')
    assert_refused(person.sh("true"), "HIDE_INVALID")


def test_replacing_a_masked_file_ends_the_session_and_latches_nothing(anyone):
    masked = anyone.write(".env", "old")
    anyone.configure('files.hide = [".env"]')
    session = anyone.start("run", "--", "sleep", "60")
    named(session, "sleep")
    os.replace(anyone.write("saved", CANARY), masked)
    assert "error[MASK_REPLACED]" in session.communicate()[1]
    assert anyone.sh("cat .env").stdout == ""
