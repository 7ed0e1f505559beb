"""Signatures by `ssh-keygen -Y`, which reaches hardware keys and agents."""

import subprocess
import tempfile

from msgspec import Struct

from policy.errors import Code, Refusal

NAMESPACE = "govern-approval"
VERIFY_SECONDS = 30


class SshKeygen(Struct, frozen=True):
    program: str

    def sign(self, key: str, message: bytes) -> bytes:
        # Its stderr stays the person's: that is where it asks for a touch.
        argv = [self.program, "-q", "-Y", "sign", "-n", NAMESPACE, "-f", key]
        done = subprocess.run(argv, input=message, stdout=subprocess.PIPE, cwd="/")
        if done.returncode:
            hint = "name a private key, or the public half of one that ssh-agent holds, with `--ssh-key`"
            raise Refusal(Code.KEY_INVALID, f"ssh-keygen could not sign with {key}", hint=hint)
        return done.stdout

    def signer(self, allowed_signers: str, message: bytes, signature: bytes) -> str | None:
        """The principal in the allowed-signers file who signed the message, if any did."""
        with tempfile.NamedTemporaryFile() as file:
            file.write(signature)
            file.flush()
            files = ("-f", allowed_signers, "-s", file.name)
            # Finding a principal checks only the key, not the signature.
            for name in self._run("find-principals", *files).stdout.decode(errors="replace").splitlines():
                if self._run("verify", *files, "-n", NAMESPACE, "-I", name, message=message).returncode == 0:
                    return name
        return None

    def _run(self, *args: str, message: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        argv = [self.program, "-Y", *args]
        return subprocess.run(argv, input=message, capture_output=True, cwd="/", timeout=VERIFY_SECONDS)
