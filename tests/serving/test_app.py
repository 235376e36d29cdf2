import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import numpy as np
import pytest
from fastapi.testclient import TestClient

from tests.guard.test_bundle import FIXTURE
from tests.serving.scripted import scripted_guard, until
from treated import UserError, Verdict
from treated.cli import main
from treated.serving import create_app
from treated.serving.monitoring import WINDOW, DriftWatch

VERDICTS, LITELLM = "/v1/verdicts", "/beta/litellm_basic_guardrail_api"
JSON = {"Content-Type": "application/json"}


def serving(guard=None, **options):
    return TestClient(create_app(guard or scripted_guard(), **options))


@pytest.fixture(scope="module")
def client():
    with serving(max_body_bytes=1_100_000) as client:
        yield client


def test_verdicts_are_those_that_detect_prints(toy_splits, tmp_path, capsys):
    texts = [example.text for example in toy_splits.test] + ["", "dul\n\u2028é\0 😀"]
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    assert main(["detect", str(FIXTURE), str(tmp_path / "in.jsonl")]) == 0
    printed = list(map(json.loads, capsys.readouterr().out.splitlines()))
    with serving(FIXTURE) as client:
        served = client.post(VERDICTS, json={"texts": texts}).json()["verdicts"]
        assert client.post(VERDICTS, json={"texts": []}).json() == {"verdicts": []}
    assert [{"id": n, **verdict} for n, verdict in enumerate(served, 1)] == printed
    assert any(verdict["repair"] for verdict in served)


def test_openapi_describes_every_field_of_a_verdict(client):
    described = client.get("/openapi.json").json()
    assert set(described["paths"]) == {VERDICTS, LITELLM, "/health", "/metrics"}
    properties = described["components"]["schemas"]["Verdict"]["properties"]
    assert list(properties) == [field.name for field in fields(Verdict)]


MALFORMED = {
    "empty": b"",
    "cut short": b'{"texts": ["secret',
    "not UTF-8": b'{"texts": ["secret \xff"]}',
    "deep": b"[" * 100_000,
    "rather deep": b'{"texts": ' + b"[" * 600 + b'"secret"' + b"]" * 600 + b"}",
    "lone surrogate": rb'{"texts": ["secret \ud800"]}',
    "no object": b'["secret"]',
    "other key": rb'{"secret \ud800": ["secret"]}',
    "one string": b'{"texts": "secret"}',
    "null": b'{"texts": ["secret", null]}',
    "NaN": b'{"texts": [NaN]}',
    "huge number": b'{"texts": [' + b"9" * 9000 + b"]}",
    "many numbers": json.dumps({"texts": [1] * 5000}),
    "too many": json.dumps({"texts": ["secret"] * 10_001}),
    "too long": json.dumps({"texts": ["secret " * 150_000]}),
}


@pytest.mark.parametrize("route", [VERDICTS, LITELLM])
@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_body_gets_a_short_answer_that_does_not_quote_it(client, route, name, caplog):
    answer = client.post(route, content=MALFORMED[name], headers=JSON)
    assert answer.status_code in (400, 422)
    assert answer.json()["detail"] and len(answer.text) < 300
    assert "secret" not in answer.text + caplog.text


@pytest.mark.parametrize("route", [VERDICTS, LITELLM])
def test_a_forgotten_content_type_is_named(client, route):
    answer = client.post(route, content=b'{"texts": ["good"]}')
    assert answer.status_code == 422 and "Content-Type" in answer.text


def test_a_failing_classifier_is_a_500_that_does_not_quote_the_text(client):
    answer = client.post(VERDICTS, json={"texts": ["poison ivy"]})
    assert answer.status_code == 500 and "ivy" not in answer.text


def test_a_full_server_sheds_load_says_so_and_recovers(hold):
    with serving(max_requests=1) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, VERDICTS, json={"texts": [hold.text]})
        hold.wait()
        shed, health = client.post(VERDICTS, json={"texts": ["good"]}), client.get("/health")
        hold.release()
        assert (shed.status_code, shed.headers["Retry-After"]) == (503, "1")
        assert (health.status_code, health.json()) == (503, {"status": "full"})
        assert first.result().status_code == 200
        assert client.get("/health").json() == {"status": "ok"}
        assert client.post(VERDICTS, json={"texts": ["good"]}).status_code == 200


def test_a_hung_guard_times_out_and_is_reported_until_it_answers_again(hold):
    with serving(guard_timeout=0.5) as client:
        assert client.post(VERDICTS, json={"texts": [hold.text]}).status_code == 504
        assert client.post(VERDICTS, json={"texts": ["good"]}).status_code == 503
        health = client.get("/health")
        assert (health.status_code, health.json()) == (503, {"status": "hung"})
        hold.release()
        until(lambda: client.get("/health").status_code == 200)
        assert client.post(VERDICTS, json={"texts": ["good"]}).status_code == 200


@pytest.mark.parametrize("key", [None, "sesame"])
@pytest.mark.parametrize(
    ("address", "headers", "local"),
    [
        ("testclient", {}, True),
        ("127.0.0.1", {}, True),
        ("::1", {}, True),
        ("::ffff:127.0.0.1", {}, True),
        ("192.0.2.1", {}, False),
        ("::ffff:192.0.2.1", {}, False),
        ("192.0.2.1", {"X-Forwarded-For": "127.0.0.1", "Host": "localhost"}, False),
        ("127.0.0.1", {"X-Forwarded-For": "127.0.0.1"}, False),
        ("127.0.0.1", {"X-Real-IP": "192.0.2.1"}, False),
        ("127.0.0.1", {"Forwarded": "for=192.0.2.1"}, False),
    ],
)
def test_scores_are_for_callers_on_loopback_or_with_the_key(
    address, headers, local, key, monkeypatch
):
    if key:
        monkeypatch.setenv("TREATED_API_KEY", key)
    headers = headers | {"X-API-Key": key or "made up"}
    with TestClient(create_app(scripted_guard()), client=(address, 1), headers=headers) as client:
        (verdict,) = client.post(VERDICTS, json={"texts": ["great"]}).json()["verdicts"]
    shown = [field.name for field in fields(Verdict)] if local or key else ["label", "flagged"]
    assert list(verdict) == shown


def test_hidden_scores_leave_a_label_and_a_flag():
    with serving(hide_scores=True) as client:
        assert client.post(VERDICTS, json={"texts": ["great", "so so"]}).json()["verdicts"] == [
            {"label": "positive", "flagged": False},
            {"label": "negative", "flagged": True},
        ]
        assert "Verdict" not in client.get("/openapi.json").json()["components"]["schemas"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"Authorization": "Bearer sesam"}, 401),
        ({"Authorization": "Basic sesame"}, 401),
        ({"X-API-Key": "sésame".encode()}, 401),
        ({"Authorization": "bearer sesame"}, 200),
        ({"X-API-Key": "sesame"}, 200),
    ],
)
def test_a_key_guards_all_but_health_and_the_description(headers, status, monkeypatch):
    monkeypatch.setenv("TREATED_API_KEY", "sesame\n")
    with serving() as client:
        for route in (VERDICTS, LITELLM):
            assert client.post(route, json={"texts": ["a"]}, headers=headers).status_code == status
        assert client.get("/metrics", headers=headers).status_code == status
        assert client.post(VERDICTS, content="{", headers=JSON).status_code == 401
        assert client.get("/health").status_code == client.get("/openapi.json").status_code == 200


@pytest.mark.parametrize("key", ["", " \n", "sésame"])
def test_an_unusable_key_does_not_open_the_server(key, monkeypatch):
    monkeypatch.setenv("TREATED_API_KEY", key)
    with pytest.raises(UserError, match="TREATED_API_KEY"):
        serving()


def test_metrics_count_requests_verdicts_and_drift(caplog):
    with serving() as client:
        client.post(VERDICTS, json={"texts": ["great"] * WINDOW})
        assert "Drift" not in caplog.text
        client.post(VERDICTS, json={"texts": ["so so"] * 2 * WINDOW})
        client.get("/secret")
        lines = client.get("/metrics").text.splitlines()
    assert caplog.text.count("Drift: 200 of the last 200") == 1
    assert set(lines) >= {
        'treated_requests_total{route="/v1/verdicts",status="200"} 2.0',
        'treated_requests_total{route="other",status="404"} 1.0',
        'treated_verdicts_total{flagged="true",label="negative"} 400.0',
        "treated_drifted_windows_total 2.0",
        "treated_calibrated_fpr 0.1",
    }


def test_protected_texts_do_not_dilute_drift(caplog):
    guard = scripted_guard()
    guard.protect = ("positive",)
    with serving(guard) as client:
        client.post(VERDICTS, json={"texts": ["so so", *["great"] * 4] * WINDOW})
    assert "Drift: 200 of the last 200" in caplog.text


@pytest.mark.parametrize(("fpr", "raised"), [(0.001, 0.05), (0.01, 0.12), (0.1, 0.4), (0.5, 0.95)])
def test_drift_is_a_raised_rate_and_not_chance(fpr, raised):
    def drifted(rate):
        flags = np.random.default_rng(0).random(100 * WINDOW) < rate
        return sum(map(DriftWatch(fpr).observe, flags.tolist()))

    assert drifted(fpr) == 0
    assert drifted(raised) >= 95


def test_serving_imports_no_training_library():
    code = "import sys, treated.serving.server; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not imported & {"torch", "pytorch_lightning", "textattack", "wandb", "transformers"}
