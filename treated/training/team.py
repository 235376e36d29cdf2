"""How a launcher's first process tells the others what to train, and when to leave."""

import json
import os
import socket
import time
from dataclasses import asdict, dataclass
from datetime import timedelta

from torch.distributed import TCPStore

from treated.training.launch import LOOPBACK, Launch

JOIN_TIMEOUT = timedelta(minutes=30)
POLL_SECONDS = 0.1
_LEAVE_SECONDS = 20


@dataclass(frozen=True)
class Invitation:
    """What a rank needs to find one training and its other ranks."""

    job_file: str
    name: str
    address: str
    port: int
    world_size: int
    backend: str
    threads: int


class Team:
    """Creating one waits until all of the launcher's processes have done so."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.store = _open_store(launch)
        # torchrun keeps its store when it restarts the processes.
        self._attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        self._messages = 0

    @property
    def _next_key(self) -> str:
        return f"{self._attempt}/message/{self._messages}"

    def send(self, invitation: Invitation | None) -> None:
        self.store.set(self._next_key, json.dumps(invitation and asdict(invitation)))
        self._messages += 1

    def has_message(self) -> bool:
        return self.store.check([self._next_key])

    def receive(self) -> Invitation | None:
        """The next training, or None when the command has ended."""
        while not self.has_message():  # unlike the store's own wait, this lets signals through
            time.sleep(POLL_SECONDS)
        message = json.loads(self.store.get(self._next_key))
        self._messages += 1
        return Invitation(**message) if message else None

    def leave(self) -> None:
        self.store.add(f"{self._attempt}/left", 1)

    def count_left(self) -> int:
        return self.store.add(f"{self._attempt}/left", 0)

    def dismiss(self) -> None:
        """The store ends with this process, so the others must have read their last message."""
        self.send(None)
        deadline = time.monotonic() + _LEAVE_SECONDS
        while self.count_left() < self.launch.processes - 1 and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)


def _open_store(launch: Launch) -> TCPStore:
    hosts = launch.index == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    port, descriptor = launch.port, None
    if launch.processes == 1 or (hosts and launch.address == LOOPBACK):
        # Left to itself, torch listens on every interface.
        listener = socket.create_server((LOOPBACK, port))
        hosts, port, descriptor = True, listener.getsockname()[1], listener.detach()
    return TCPStore(
        launch.address,
        port,
        world_size=launch.processes,
        is_master=hosts,
        timeout=JOIN_TIMEOUT,
        master_listen_fd=descriptor,
    )
