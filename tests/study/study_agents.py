"""A user's agents, which the tests copy into the current folder and steer through files there."""

import os
import signal
import socket
import sys
import warnings
from pathlib import Path

from lit_ertransfer import DQN
from lit_ertransfer.data.stream import STRETCH_STEPS


class Traced(DQN):
    """Notes each stretch that it trains. With a file `hold`, it waits once for a signal."""

    def training_step(self, stretch):
        number, hold = self.trainer.global_step // STRETCH_STEPS, Path("hold")
        with Path("trace.txt").open("a") as trace:
            print(self.runs[0].role, self.settings["lr"], number, file=trace)
        if self.runs[0].role == "target" and hold.exists():
            hold.unlink()
            self._wait_for_a_signal()
        super().training_step(stretch)

    def _wait_for_a_signal(self):
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        signal.signal(signal.SIGUSR1, lambda *_: None)  # to go on as if nothing had happened
        signal.set_wakeup_fd(writer.fileno())
        Path("pid").write_text(str(os.getpid()))
        Path("pid").rename("held")
        while reader.recv(1)[0] == signal.SIGCONT:  # Slurm sends this before SIGTERM
            pass
        signal.set_wakeup_fd(-1)


class Noisy(Traced):
    def on_train_end(self):
        print("chatter")
        print("chatter", file=sys.stderr)
        os.write(2, b"chatter from C\n")
        warnings.warn("chatter", stacklevel=1)
        super().on_train_end()


class Broken(DQN):
    def build_networks(self):
        if Path("broken").exists():
            raise ZeroDivisionError("a fault of the user's")
        super().build_networks()
