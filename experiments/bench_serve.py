"""`treated serve` under concurrent clients on loopback, against the library on the same reviews.

python -m experiments.bench_serve --guard runs/imdb-cnn/guard

With --floods-only it needs no data set, and measures only how a short request fares in a flood.
With --reloads-only it needs none either, and counts the requests that reloads lose.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
import httpx
import psutil

from treated import Guard
from treated.data.datasets import load_splits
from treated.guard.bulk import BATCH_SIZE
from treated.pipeline.provenance import hardware, source_commit

WORDS = ("the", "film", "story", "acting", "is", "was", "really", "never", "great", "dull", "awful")
CLIENTS = 32
REQUEST_TEXTS = (1, 16)
ROUND_TEXTS = 512  # the two sides take turns, so that a change in the machine's load hits both
# Requests, texts in each, characters in each text, and whether the letters are spaced, which is the
# guard's slowest case.
FLOODS = {
    "many texts": (40, 10_000, 300, False),
    "texts of 19,000 characters": (40, 150, 19_000, False),
    "texts of a million characters": (40, 3, 1_000_000, False),
    "more requests than places": (400, 64, 1000, False),
    "spaced letters": (40, 150, 19_000, True),
    "a million spaced letters": (40, 3, 1_000_000, True),
}
SECONDS_AFTER_FLOOD = 3
RELOADS = 20


def batched(texts: list[str], size: int) -> list[list[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]


class Server:
    def __init__(self, process: psutil.Popen, port: int) -> None:
        self.process = process
        self.port = port
        self.url = f"http://127.0.0.1:{port}/v1/verdicts"

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def ask(self, texts: list[str], request_texts: int) -> int:
        """Send all the texts, and return the number of requests that failed."""
        return asyncio.run(self.send(iter(batched(texts, request_texts))))

    async def send(self, requests: Iterator[list[str]]) -> int:
        async def client(session: aiohttp.ClientSession) -> int:
            errors = 0
            for texts in requests:
                try:
                    async with session.post(self.url, json={"texts": texts}) as answer:
                        errors += len((await answer.json())["verdicts"]) != len(texts)
                except aiohttp.ClientError:
                    errors += 1
            return errors

        async with aiohttp.ClientSession(raise_for_status=True) as session:
            return sum(await asyncio.gather(*(client(session) for _ in range(CLIENTS))))


@contextmanager
def serving(
    guard: Path, python: str = sys.executable, flags: Sequence[str] = ()
) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [python, "-m", "treated", "serve", str(guard), "--port", str(port), *flags]
    with psutil.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            server = Server(process, port)
            while server.ask(["Is it up?"], 1):
                if process.poll() is not None:
                    sys.exit("treated serve did not start.")
                time.sleep(0.5)
            yield server
        finally:
            process.terminate()
            with suppress(psutil.TimeoutExpired):
                process.wait(5)
            if process.poll() is None:
                process.kill()


def compare(guard: Guard, server: Server, texts: list[str], request_texts: int) -> dict[str, Any]:
    """Neither side has seen the texts before. The clients' own CPU time is not the server's."""
    seconds: dict[str, float] = defaultdict(float)
    errors = 0
    for part in batched(texts, ROUND_TEXTS):
        wall, cpu = time.perf_counter(), time.process_time()
        for batch in batched(part, BATCH_SIZE):
            guard(batch)
        seconds["library"] += time.perf_counter() - wall
        seconds["library_cpu"] += time.process_time() - cpu
        wall, cpu = time.perf_counter(), server.cpu_seconds()
        errors += server.ask(part, request_texts)
        seconds["server"] += time.perf_counter() - wall
        seconds["server_cpu"] += server.cpu_seconds() - cpu
    return {
        "request_texts": request_texts,
        "texts_per_second": {side: round(len(texts) / spent, 1) for side, spent in seconds.items()},
        "ratio": round(seconds["library"] / seconds["server"], 3),
        "cpu_ratio": round(seconds["library_cpu"] / seconds["server_cpu"], 3),
        "errors": errors,
        "load": round(os.getloadavg()[0], 1),
    }


def measure_memory(server: Server, count: int) -> dict[str, Any]:
    """Each text holds a number of its own, so that no cache can answer it, or stop growing."""
    rng = random.Random(0)
    texts = [f"{' '.join(rng.choices(WORDS, k=6))}, says viewer {at}." for at in range(count)]
    errors, sizes = 0, []
    for quarter in range(4):
        errors += server.ask(texts[quarter::4], 4)
        sizes.append(round(server.process.memory_info().rss / 2**20, 1))
    return {"texts": count, "errors": errors, "mb_by_quarter": sizes}


def flood_body(texts: int, characters: int, spaced: bool) -> bytes:
    """Made-up words among real ones, so that no cache answers for the guard."""
    rng = random.Random(0)
    words = [*WORDS, *("".join(rng.choices("etaoinshrdlu", k=6)) for _ in WORDS)]
    prose = " ".join(rng.choices(words, k=texts * characters // 4))
    prose = " ".join(prose) if spaced else prose
    starts = range(0, texts * characters, characters)
    return json.dumps({"texts": [prose[at : at + characters] for at in starts]}).encode()


def measure_flood(server: Server, requests: int, body: bytes) -> dict[str, Any]:
    """One client sends every request and then hangs up. The short ones come from its address."""
    head = b"POST /v1/verdicts HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
    request = head + b"Content-Length: %d\r\n\r\n" % len(body) + body
    with httpx.Client(timeout=60, trust_env=False) as http:

        def short() -> dict[str, Any]:
            started, status = time.perf_counter(), None
            with suppress(httpx.TimeoutException):
                status = http.post(server.url, json={"texts": ["A fine film."]}).status_code
            return {"status": status, "seconds": round(time.perf_counter() - started, 3)}

        short()  # the first unknown word loads tables
        idle = short()
        with ExitStack() as connections:
            for _ in range(requests):
                connection = socket.create_connection(("127.0.0.1", server.port))
                connections.enter_context(connection).sendall(request)
            during = short()
        time.sleep(SECONDS_AFTER_FLOOD)
        return {"idle": idle, "during": during, "after": short()}


def measure_floods(guard: Path, flags: Sequence[str]) -> dict[str, Any]:
    results = {}
    for name, (requests, texts, characters, spaced) in FLOODS.items():
        with serving(guard, flags=flags) as server:
            results[name] = measure_flood(server, requests, flood_body(texts, characters, spaced))
        results[name]["load"] = round(os.getloadavg()[0], 1)
    return results


def measure_reloads(guard: Path, flags: Sequence[str], workers: int) -> dict[str, Any]:
    """Every client sends its next request as soon as it has an answer."""
    with serving(guard, flags=[*flags, "--workers", str(workers)]) as server:

        def reload() -> float:
            """Returns the MB that all processes then hold."""
            wanted = reloads("loaded") + workers
            server.process.send_signal(signal.SIGHUP)
            while reloads("loaded") < wanted:
                if reloads("refused") or time.monotonic() > deadline:
                    raise RuntimeError("A worker did not reload.")
                time.sleep(0.2)
            processes = [server.process, *server.process.children()]
            return round(sum(each.memory_info().rss for each in processes) / 2**20, 1)

        def reloads(outcome: str) -> float:
            text = httpx.get(f"http://127.0.0.1:{server.port}/metrics", trust_env=False).text
            return float(text.partition(f'reloads_total{{outcome="{outcome}"}}')[2].split()[0])

        deadline, numbers = time.monotonic() + 60 * RELOADS, itertools.count()
        with ThreadPoolExecutor(1) as pool:
            sizes = pool.submit(lambda: [reload() for _ in range(RELOADS)])
            texts = ([f"A fine film, says viewer {next(numbers)}."] for _ in iter(sizes.done, True))
            errors = asyncio.run(server.send(texts))
        return {
            "workers": workers,
            "reloads": RELOADS,
            "requests": next(numbers),
            "errors": errors,
            "mb_after_each": sizes.result(),
        }


def measure_throughput(folder: Path, count: int, volume: int) -> dict[str, Any]:
    reviews = [example.text for example in load_splits(name="imdb", seed=0).test]
    drawn = random.Random(0).sample(reviews, count * len(REQUEST_TEXTS) + BATCH_SIZE)
    warm_up, parts = drawn[:BATCH_SIZE], batched(drawn[BATCH_SIZE:], count)
    guard = Guard.load(folder)
    with serving(folder) as server:
        guard(warm_up)
        server.ask(warm_up, 1)
        return {
            "guard": repr(guard),
            "clients": CLIENTS,
            "reviews": count,
            "loads": [
                compare(guard, server, texts, size)
                for texts, size in zip(parts, REQUEST_TEXTS, strict=True)
            ],
            "volume": measure_memory(server, volume),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guard", type=Path, required=True)
    parser.add_argument("--reviews", type=int, default=4096, help="for each size of request")
    parser.add_argument("--volume", type=int, default=200_000, help="distinct short texts")
    parser.add_argument("--floods-only", action="store_true")
    parser.add_argument("--reloads-only", action="store_true")
    parser.add_argument("--classifier", metavar="module:name", help="with either of those two")
    arguments = parser.parse_args()

    results: dict[str, Any] = {"commit": source_commit(), "hardware": hardware()}
    if not (arguments.floods_only or arguments.reloads_only):
        results |= measure_throughput(arguments.guard, arguments.reviews, arguments.volume)
    flags = ["--classifier", arguments.classifier] if arguments.classifier else []
    if not arguments.reloads_only:
        results["floods"] = measure_floods(arguments.guard, flags)
    if not arguments.floods_only:
        results["reloads"] = [measure_reloads(arguments.guard, flags, n) for n in (1, 2)]
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
