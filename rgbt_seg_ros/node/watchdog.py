"""Ends the node if it hangs while holding Python's lock, which no thread of its own could do.

It runs as a small process, and counts only the seconds for which the node could have run, so that
a node that was paused, or a machine that was suspended, carries on.
"""

import faulthandler
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path


class Watchdog:
    def __init__(self, limit_s: float) -> None:
        self.limit_s = limit_s
        faulthandler.register(signal.SIGUSR1)
        command = [sys.executable, "-I", "-S", __file__, str(os.getpid()), str(limit_s)]
        # In a session of its own, Ctrl-C does not reach it.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
        )

    def feed(self) -> None:
        """Call about once a second."""
        if self._process.stdin and self._process.poll() is None:
            self._process.stdin.write(b".")

    def close(self) -> None:
        self._process.communicate()


def _watch(pid: int, limit_s: float) -> None:
    quiet_s = 0
    while quiet_s < limit_s:
        if not select.select([0], [], [], 1)[0]:
            state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
            quiet_s += state not in "Tt"
        elif os.read(0, 4096):
            quiet_s = 0
        else:
            return
    print(f"Error: the node has hung for {quiet_s} s, and is killed. It was here:", file=sys.stderr)
    os.kill(pid, signal.SIGUSR1)
    time.sleep(0.2)
    os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), float(sys.argv[2]))
