"""Bring DDP ranks together without running the command more than once.

Lightning's own launcher starts the whole command again in every rank, so each would open a W&B
run, wait for the same cache lock and attack the same texts. Here the command's process is rank 0,
and the other ranks are child processes that live for one training.
"""

import json
import logging
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed

from treated.errors import UserError
from treated.training import rank_process
from treated.training.launch import LOOPBACK, Launch, detect_launch
from treated.training.team import JOIN_TIMEOUT, POLL_SECONDS, Invitation, Team

_GRACE_SECONDS = 30
_GO_ON = "Run the same command again to go on from the last finished epoch."

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Children = dict[int, subprocess.Popen[bytes]]

_team: Team | None = None  # set while the first of several processes runs its command


def run_once(trainer_options: Mapping[str, Any], command: Callable[[], Result]) -> Result | None:
    """Run `command` in a launcher's first process. The others help it train, and return None."""
    global _team
    nodes = trainer_options.get("num_nodes", 1)
    alone = nodes == 1 and trainer_options.get("devices", 1) == 1
    launch = Launch() if alone else detect_launch(nodes)
    if launch.processes == 1:
        return command()
    try:
        team = Team(launch)
        if launch.index > 0:
            _follow(team)
            return None
    except (distributed.DistError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"Process {launch.index} has no contact with the others at "
            f"{launch.address}:{launch.port} ({reason})."
        ) from error
    _team = team
    try:
        return command()
    finally:
        _team = None
        team.dismiss()


def _follow(team: Team) -> None:
    try:
        while invitation := team.receive():
            with _children(invitation, team.launch.ranks(invitation.world_size)) as children:
                while not team.has_message():
                    _check_alive(children)
                    time.sleep(POLL_SECONDS)
    finally:
        with suppress(distributed.DistError):
            team.leave()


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
    team = _team or Team(Launch())
    own_ranks = team.launch.ranks(nodes * devices)
    invitation = Invitation(
        job_file=str(job_file.absolute()),
        name=secrets.token_hex(8),
        address=team.launch.address,
        port=team.store.port,
        world_size=nodes * devices,
        backend=backend,
        threads=max(torch.get_num_threads() // len(own_ranks), 1),
    )
    team.send(invitation)
    with _children(invitation, own_ranks[1:]) as children:
        # Joining blocks, so it waits until the ranks that can die on their way have arrived.
        deadline = time.monotonic() + JOIN_TIMEOUT.total_seconds()
        while team.store.add(f"{invitation.name}/arrived", 0) < invitation.world_size - 1:
            _check_alive(children)
            if team.count_left() or time.monotonic() > deadline:
                raise UserError("A training rank of another process did not start: see its output.")
            time.sleep(POLL_SECONDS)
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


@contextmanager
def _children(invitation: Invitation, ranks: Iterable[int]) -> Iterator[Children]:
    # -P keeps the user's own files in the current folder from shadowing a library.
    program = [sys.executable, "-P", "-m", rank_process.__name__, json.dumps(asdict(invitation))]
    children: Children = {}
    try:
        for rank in ranks:
            children[rank] = subprocess.Popen([*program, str(rank)], stdin=subprocess.PIPE)
        yield children
    finally:
        for child in children.values():  # they write nothing, so none has to be waited for
            child.kill()
            child.communicate()


def _check_alive(children: Children) -> None:
    for rank, child in children.items():
        if (status := child.poll()) and status != rank_process.LOST_CONTACT:
            how = f"was killed by signal {-status}" if status < 0 else "failed"
            raise UserError(f"Training rank {rank} {how}. {_GO_ON}")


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
    except RuntimeError as error:
        if not rank_process.lost_contact(error):
            raise
        time.sleep(1)  # a dying rank closes its sockets before it has an exit status
        _check_alive(children)
        raise UserError(f"Another training rank stopped: see its output. {_GO_ON}") from error
    finally:
        ended.set()
