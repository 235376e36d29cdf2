"""The example of docs/extending.md, as it is printed there."""

import re
import sys
from pathlib import Path

import pytest

from tests.tiny_run import write_config
from treated import Guard, UserError, run
from treated.models.registry import NETWORKS, network_class

PAGE = (
    (Path(__file__).parents[2] / "docs" / "extending.md").read_text().partition("## A network")[2]
)


@pytest.fixture
def gru(tmp_path, monkeypatch):
    (source,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "gru.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(NETWORKS, "gru", "gru:WordGRU")
    yield
    sys.modules.pop("gru", None)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gru", "gru:WordGRU"])
def test_the_network_gets_stm_attacks_and_a_guard(gru, name, tmp_path, toy_files):
    settings = [f"model.network={name}", "model.units=8", f"out={tmp_path / 'out'}"]
    settings += ["detect.methods=treated,stm,gradmask", "detect.guard=stm", "wandb.mode=disabled"]
    results = run(write_config(tmp_path, toy_files), *settings).results
    assert set(results["detector"]) == {"treated", "stm", "gradmask"}
    assert results["clean_acc"].min() > 0.9
    guard = Guard.load(tmp_path / "out" / "guard")
    assert (
        guard(["We felt the plot was superb and the cast was great again."])[0].label == "positive"
    )
    assert guard.classifier.network.gru.hidden_size == 8

    if ":" in name:
        del sys.modules["gru"]
        with pytest.raises(UserError, match="import gru"):
            Guard.load(tmp_path / "out" / "guard")


def test_what_is_no_network_is_refused():
    with pytest.raises(UserError, match="use one of cnn, lstm, roberta"):
        network_class("gur")
    with pytest.raises(UserError, match="must be a subclass"):
        network_class("torch.nn:GRU")
