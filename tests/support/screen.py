"""A terminal of the test's own, with a program in it."""

import contextlib
import fcntl
import os
import re
import select
import struct
import termios

from support.person import eventually


class Screen:
    def __init__(self, person, *argv):
        self.master, self.slave = os.openpty()
        os.fchown(self.slave, person.account.pw_uid, -1)
        self.resize(24, 80)
        self.modes_at_start = self.modes()
        self.seen = ""
        self._unread = 0
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = person.spawn("setsid", "--ctty", *argv, **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        os.close(self.slave)

    def modes(self):
        return termios.tcgetattr(self.slave)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, pattern):
        """Wait for `pattern` in what has appeared since the last match."""

        def look():
            while select.select([self.master], [], [], 0)[0]:
                self.seen += os.read(self.master, 65536).decode(errors="replace")
            return re.compile(pattern).search(self.seen, self._unread)

        with contextlib.suppress(AssertionError):
            eventually(look)
        match = look()
        assert match, f"{pattern!r} is not in {self.seen!r}"
        self._unread = match.end()
        return match
