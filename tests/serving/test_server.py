"""The command itself, on a port of its own on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.guard.test_bundle import FIXTURE
from tests.serving.scripted import PATIENCE, scripted_guard, until
from treated import Guard
from treated.cli import main

CLASSIFIER = "scripted:classify"
POST = b"POST /v1/verdicts HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.port = int(self.logged(r"http://127\.0\.0\.1:(\d+)")[0])
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}",
            headers={"Connection": "close"},
            timeout=PATIENCE,
            trust_env=False,
        )

    def logged(self, pattern, times=1):
        def found():
            assert self.process.poll() is None, self.log.read_text()
            matches = re.findall(pattern, self.log.read_text())
            return len(matches) >= times and matches

        return until(found)

    def workers(self, started):
        return list(map(int, self.logged(r"\[(\d+)\] INFO Application startup complete", started)))

    def judge(self, *texts):
        return self.http.post("/v1/verdicts", json={"texts": texts}).raise_for_status().json()

    def send(self, data):
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection.sendall(data)
        return connection


@contextmanager
def running(folder, *command, env=None, python=sys.executable, cwd=Path(__file__).parent):
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [python, "-m", *map(str, command)],
            stdout=log,
            stderr=log,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    try:
        yield Server(process, folder / "log")
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(PATIENCE)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def serving(folder, *flags):
    scripted_guard().save(folder / "guard")
    command = ["treated", "serve", folder / "guard", "--classifier", CLASSIFIER, "--port", 0]
    return running(folder, *command, *flags)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = ["--request-timeout", 2, "--max-body-bytes", 1000]
    with serving(tmp_path_factory.mktemp("server"), *flags) as server:
        yield server


def status(connection):
    with connection, connection.makefile("rb") as answer:
        return int(answer.readline().split()[1])


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (POST + b"Content-Length: 1001\r\n\r\n", 413),
        (POST + b"Content-Length: 1001\r\nExpect: 100-continue\r\n\r\n", 413),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n" + b"5\r\n     \r\n" * 201, 413),
        (POST + b"Content-Length: -1\r\n\r\n", 400),
        (b"not HTTP\r\n\r\n", 400),
        (b"CONNECT x:1 HTTP/1.1\r\n\r\n", 400),
        (POST + b"Name: value\r\n" * 5100, 431),
    ],
    ids=["length", "expect", "chunks", "bad length", "not HTTP", "tunnel", "headers"],
)
def test_a_bad_request_is_refused_before_its_end(server, sent, expected):
    assert status(server.send(sent)) == expected


@pytest.mark.parametrize("connection", [b"close", b"keep-alive"])
def test_a_client_that_sends_all_before_it_reads_gets_its_refusal(server, connection):
    head = POST + b"Connection: %s\r\nContent-Length: 30000000\r\n\r\n" % connection
    assert status(server.send(head + b" " * 30_000_000)) == 413


@pytest.mark.parametrize("connection", ["Upgrade, HTTP2-Settings", "Upgrade, close"])
@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_of_http_2_is_declined_and_the_body_is_read(server, connection, chunked):
    headers = {"Connection": connection, "Upgrade": "h2c", "Content-Type": "application/json"}
    body = b'{"texts": ["great"]}'
    for _ in range(2):  # the second may reuse the connection
        content = iter([body]) if chunked else body
        answer = server.http.post("/v1/verdicts", content=content, headers=headers)
        assert answer.json() == server.judge("great")
    head = POST + b"Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 20\r\n\r\n"
    assert status(server.send(head + body)) == 200  # in one packet


def test_slow_clients_time_out_and_stall_nobody(server):
    starts = [b"", POST, POST + b'Content-Length: 99\r\n\r\n{"texts"']
    slow = [server.send(start) for start in starts * 10]
    assert server.judge("great")["verdicts"][0]["label"] == "positive"
    assert set(map(status, slow)) == {408}


@pytest.mark.parametrize("start", [POST + b"Name: ", POST + b"Content-Length: 99999\r\n\r\n"])
def test_a_trickle_does_not_keep_a_connection_open(server, start):
    with server.send(start) as connection, pytest.raises(ConnectionError):
        until(lambda: connection.sendall(b"a"))


def test_the_request_timeout_spares_an_idle_connection_until_its_next_request(server):
    with server.send(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n") as connection:
        until(lambda: connection.recv(1000).endswith(b'"ok"}'))
        assert status(server.send(POST)) == 408  # so the limit has passed for the first as well
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n" + POST)
        with connection.makefile("rb") as answers:
            assert re.findall(rb"HTTP/1.1 (\d+)", answers.read()) == [b"200", b"408"]


def test_the_request_timeout_is_not_on_the_guard(server, hold):
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(server.judge, hold.text)
        hold.wait()
        assert status(server.send(POST)) == 408  # so the limit has passed for the first as well
        hold.release()
        assert len(answer.result()["verdicts"]) == 1


def test_a_request_is_dropped_when_its_client_hangs_up(server, hold):
    def posted(text):
        body = json.dumps({"texts": [text]}).encode()
        return server.send(POST + b"Content-Length: %d\r\n\r\n" % len(body) + body)

    with posted(hold.text):
        hold.wait()
        posted("bad").close()
    until(lambda: 'status="499"} 2.0' in server.http.get("/metrics").text)
    hold.release()
    assert server.judge("great")["verdicts"][0]["label"] == "positive"


def test_no_text_reaches_the_log(server):
    server.judge("a secret")
    server.http.post("/v1/verdicts?text=secret", json={"texts": ["poison secret"]})
    server.http.post("/secret", content="secret")
    assert status(server.send(b"secret\r\n\r\n")) == 400
    assert "ValueError" in server.log.read_text()
    assert "secret" not in server.log.read_text()


def assert_stops_cleanly(server, hold):
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(server.judge, hold.text)
        hold.wait()
        server.process.terminate()
        server.logged("Waiting for connections to close")
        hold.release()
        assert len(answer.result()["verdicts"]) == 1
    assert server.process.wait(PATIENCE) == 0
    assert "Traceback" not in server.log.read_text()


def test_shutdown_finishes_what_is_in_flight(tmp_path, hold):
    with serving(tmp_path) as server:
        assert_stops_cleanly(server, hold)


def test_a_hung_classifier_does_not_outlive_sigterm(tmp_path, hold):
    with serving(tmp_path, "--guard-timeout", 1) as server, ThreadPoolExecutor() as pool:
        answer = pool.submit(server.http.post, "/v1/verdicts", json={"texts": [hold.text]})
        hold.wait()
        server.process.terminate()
        assert answer.result().status_code == 504
        assert server.process.wait(PATIENCE / 2) == 0  # the classifier gives up after PATIENCE


def test_a_classifier_that_freezes_python_ends_the_process(tmp_path):
    with serving(tmp_path, "--guard-timeout", 1) as server:
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            server.judge("backtrack")
        assert server.process.wait(PATIENCE) == 1
    assert "in classify" in server.log.read_text()


@pytest.mark.slow
def test_a_hung_worker_is_replaced(tmp_path, hold):
    with serving(tmp_path, "--workers", 2, "--guard-timeout", 1) as server:
        server.workers(2)
        assert server.http.post("/v1/verdicts", json={"texts": [hold.text]}).status_code == 504
        server.workers(3)
        assert all(server.judge("great") for _ in range(10))


@pytest.mark.slow
def test_a_killed_worker_is_replaced_and_metrics_cover_all_workers(tmp_path, hold):
    with serving(tmp_path, "--workers", 2) as server:
        first, second = server.workers(2)
        for killed, started in ((first, 3), (second, 4)):
            for _ in range(10):
                server.judge("great")
            os.kill(killed, signal.SIGKILL)
            server.workers(started)
        counted = 'treated_verdicts_total{flagged="false",label="positive"} 20.0'
        assert counted in server.http.get("/metrics").text
        assert_stops_cleanly(server, hold)


@pytest.mark.slow
def test_workers_do_not_outlive_a_killed_server(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # nothing is left to remove its metrics
    with serving(tmp_path, "--workers", 2) as server:
        workers = server.workers(2)
        server.process.kill()
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                until(lambda pid=worker: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
        assert server.log.read_text().count("Finished server process") == 2


@pytest.mark.slow
def test_a_torch_guard_runs_under_a_pre_forking_server(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.endswith("NUM_THREADS")}
    env["HOME"] = str(tmp_path)  # gunicorn keeps a control socket there
    factory = f"treated.serving:create_app({str(FIXTURE)!r})"
    flags = ["--preload", "--bind", "127.0.0.1:0", "-k", "uvicorn_worker.UvicornWorker"]
    texts = ["The film was great and the plot was dull. " * 5] * 64
    with running(tmp_path, "gunicorn", factory, *flags, env=env) as server:
        served = server.judge(*texts)["verdicts"]
    assert served[0]["score"] == pytest.approx(Guard.load(FIXTURE)(texts)[0].score, abs=1e-4)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_bad_bundle_or_a_busy_port_is_one_message(workers, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = str(taken.getsockname()[1])
        for port, cause in ((busy, "already in use"), ("70000", "65535"), ("0", str(tmp_path))):
            assert main(["serve", str(tmp_path), "--port", port, "--workers", workers]) == 2
            (line,) = capsys.readouterr().err.splitlines()
            assert cause in line


@pytest.fixture
def bound(monkeypatch):
    """The addresses that the command tries to bind. None of them is really bound."""
    addresses = []

    def create_server(address, **_options):
        addresses.append(address[0])
        raise OSError("not in a test")

    monkeypatch.setattr(socket, "create_server", create_server)
    monkeypatch.delenv("TREATED_API_KEY", raising=False)
    return addresses


@pytest.mark.parametrize("host", ["0.0.0.0", "", "0", "::", "192.0.2.1"])
def test_listening_beyond_loopback_takes_a_key_or_no_key(host, bound, capsys, monkeypatch):
    command = ["serve", str(FIXTURE), "--host", host]
    assert main(command) == 2 and not bound
    (line,) = capsys.readouterr().err.splitlines()
    assert "TREATED_API_KEY" in line and "--no-key" in line
    main([*command, "--no-key"])
    monkeypatch.setenv("TREATED_API_KEY", "sesame")
    main(command)
    assert len(bound) == 2


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "localhost", "::1"])
def test_loopback_needs_neither(host, bound):
    main(["serve", str(FIXTURE), "--host", host])
    assert bound


def test_the_docker_image_needs_a_key_too(bound, capsys):
    dockerfile = (Path(__file__).parents[2] / "packaging/Dockerfile").read_text()
    _program, *arguments = json.loads(dockerfile.partition("\nENTRYPOINT ")[2])
    assert main(arguments) == 2 and not bound
    assert "TREATED_API_KEY" in capsys.readouterr().err
