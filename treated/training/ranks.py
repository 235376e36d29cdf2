"""Bring DDP ranks together without running the command more than once.

Lightning's own launcher starts the whole command again in every rank, so each would open a W&B
run, wait for the same cache lock and attack the same texts. Here the command's process is rank 0,
and the other ranks are child processes that live for one training.
"""

import itertools
import json
import logging
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed

from treated.errors import UserError
from treated.training.launch import LOOPBACK, Launch, detect_launch

JOIN_TIMEOUT = timedelta(minutes=30)
_POLL_SECONDS = 0.1
_GRACE_SECONDS = 30

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Children = dict[int, subprocess.Popen[bytes]]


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


class _Team:
    """The launcher's processes, and the key-value store through which they talk."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.store = _open_store(launch)
        # torchrun keeps its store when it restarts the processes.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)
        self._keys = (f"{attempt}/message/{number}" for number in itertools.count())
        self._left = f"{attempt}/left"

    def send(self, invitation: Invitation | None) -> None:
        self.store.set(next(self._keys), json.dumps(invitation and asdict(invitation)))

    def receive(self) -> Invitation | None:
        key = next(self._keys)
        while not self.store.check([key]):  # unlike `wait`, this lets signal handlers run
            time.sleep(_POLL_SECONDS)
        if message := json.loads(self.store.get(key)):
            return Invitation(**message)
        self.store.add(self._left, 1)
        return None

    def dismiss(self) -> None:
        self.send(None)
        deadline = time.monotonic() + _GRACE_SECONDS
        others = self.launch.processes - 1
        while self.store.add(self._left, 0) < others and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


_team: _Team | None = None


def run_once(trainer_options: Mapping[str, Any], command: Callable[[], Result]) -> Result | None:
    """Run `command` in a launcher's first process. The others help it train, and return None."""
    global _team
    nodes = trainer_options.get("num_nodes", 1)
    alone = nodes == 1 and trainer_options.get("devices", 1) == 1
    launch = Launch() if alone else detect_launch(nodes)
    if launch.processes == 1:
        return command()
    try:
        team = _Team(launch)
        if launch.index > 0:
            _follow(team)
            return None
    except (distributed.DistError, OSError) as error:
        raise UserError(
            f"No contact between process {launch.index} and the others, at "
            f"{launch.address}:{launch.port}. If the first one failed, its output says why. "
            f"({str(error).partition(chr(10))[0]})"
        ) from error
    _team = team
    try:
        result = command()
    finally:
        _team = None
    team.dismiss()
    return result


def _follow(team: _Team) -> None:
    while invitation := team.receive():
        with _children(invitation, team.launch.ranks(invitation.world_size)) as children:
            while any(child.poll() is None for child in children.values()):
                _check_alive(children)
                team.store.num_keys()  # raises once the first process has gone
                time.sleep(_POLL_SECONDS)


def check_layout(*, nodes: int, devices: int) -> None:
    processes = _team.launch.processes if _team else 1
    if processes % nodes or nodes * devices % processes:
        raise UserError(
            f"trainer.num_nodes={nodes} with trainer.devices={devices} needs the command started "
            f"once a node or once a device, but it was started {processes} time(s). "
            "Use `treated submit`, srun or torchrun."
        )


@contextmanager
def first_rank(job_file: Path, *, nodes: int, devices: int, backend: str) -> Iterator[None]:
    """Start the other ranks on `job_file`, and be rank 0 of their process group."""
    team = _team or _Team(Launch())
    world_size = nodes * devices
    invitation = Invitation(
        job_file=str(job_file.absolute()),
        name=secrets.token_hex(8),
        address=team.launch.address,
        port=team.store.port,
        world_size=world_size,
        backend=backend,
        threads=max(torch.get_num_threads() // len(team.launch.ranks(world_size)), 1),
    )
    team.send(invitation)
    with _children(invitation, team.launch.ranks(world_size)[1:]) as children:
        # Joining blocks, so it waits until the ranks that can die on their way have arrived.
        while team.store.add(f"{invitation.name}/arrived", 0) < world_size - 1:
            _check_alive(children)
            time.sleep(_POLL_SECONDS)
        with _process_group(invitation, 0, team.store), _watching(children):
            yield


@contextmanager
def later_rank(invitation: Invitation, rank: int) -> Iterator[None]:
    store = distributed.TCPStore(invitation.address, invitation.port, timeout=JOIN_TIMEOUT)
    store.add(f"{invitation.name}/arrived", 1)
    with _process_group(invitation, rank, store):
        yield


@contextmanager
def _process_group(invitation: Invitation, rank: int, store: distributed.Store) -> Iterator[None]:
    if invitation.address == LOOPBACK:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    distributed.init_process_group(
        invitation.backend,
        store=distributed.PrefixStore(invitation.name, store),
        rank=rank,
        world_size=invitation.world_size,
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(invitation.threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        distributed.destroy_process_group()


def _open_store(launch: Launch) -> distributed.TCPStore:
    hosts = launch.index == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    port, descriptor = launch.port, None
    if launch.processes == 1 or (hosts and launch.address == LOOPBACK):
        # Left to itself, torch listens on every interface.
        listener = socket.create_server((LOOPBACK, port))
        hosts, port, descriptor = True, listener.getsockname()[1], listener.detach()
    return distributed.TCPStore(
        launch.address,
        port,
        world_size=launch.processes,
        is_master=hosts,
        timeout=JOIN_TIMEOUT,
        master_listen_fd=descriptor,
    )


@contextmanager
def _children(invitation: Invitation, ranks: Iterable[int]) -> Iterator[Children]:
    # -P keeps the user's own files in the current folder from shadowing a library.
    program = [sys.executable, "-P", "-m", "treated.training.rank_process"]
    children: Children = {}
    try:
        for rank in ranks:
            command = [*program, json.dumps(asdict(invitation)), str(rank)]
            children[rank] = subprocess.Popen(command, stdin=subprocess.PIPE)
        yield children
        for child in children.values():
            child.wait()
        _check_alive(children)
    finally:
        for child in children.values():
            child.kill()
            child.communicate()


def _check_alive(children: Children) -> None:
    for rank, child in children.items():
        if status := child.poll():
            how = f"was killed by signal {-status}" if status < 0 else "failed"
            raise UserError(
                f"Training rank {rank} {how}. Run the same command again to go on from the last "
                "finished epoch."
            )


@contextmanager
def _watching(children: Children) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        try:
            while not ended.wait(1):
                _check_alive(children)
        except UserError as error:
            # gloo raises when a rank dies, but NCCL waits for it, and cannot be interrupted.
            if not ended.wait(_GRACE_SECONDS):
                log.error("%s", error)
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except RuntimeError:
        time.sleep(1)  # a dying rank closes its sockets before it has an exit status
        _check_alive(children)
        raise
    finally:
        ended.set()
        if sys.exception():
            for child in children.values():  # before they can complain of our silence
                child.kill()
