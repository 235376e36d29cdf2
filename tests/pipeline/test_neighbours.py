"""A saved config says whether an attack had the counter-fitted vectors or their table."""

from types import SimpleNamespace

import pytest

from treated.data.catalogue import RESOURCES
from treated.data.downloads import DownloadError
from treated.errors import UserError
from treated.pipeline.config import load_config, to_yaml
from treated.pipeline.plan import attack_spec, checked_attacks, settled
from treated.pipeline.stages.attack import AttackTask, _key


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Moves to a machine without a network, which has these resources."""

    def offline(source, path):
        raise DownloadError("no network")

    monkeypatch.setattr("treated.data.resources.download", offline)
    monkeypatch.setattr("treated.attacks.recipe_parts.model_folder", lambda name: tmp_path)

    def move(*names):
        monkeypatch.setenv("TREATED_DATA", str(root := tmp_path / "-".join(names)))
        for name in ("tagger", *names):
            (path := root / RESOURCES[name].path).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(name)

    return move


def key(config, recipe):
    (attack,) = checked_attacks([recipe])
    spec = attack_spec(settled(config), attack, "flip")
    return _key(AttackTask(attack, spec, [], SimpleNamespace(digest="victim")))


def saved(tmp_path):
    (tmp_path / "config.yaml").write_text(to_yaml(settled(load_config("demo"))))
    return load_config(str(tmp_path / "config.yaml"))


def test_a_run_on_the_table_is_repeated_where_the_vectors_are(machine, tmp_path):
    machine("counterfitted")
    config, there = saved(tmp_path), key(load_config("demo"), "textfooler")
    machine("counterfitted", "counterfitted-vectors")
    assert key(config, "textfooler") == there != key(load_config("demo"), "textfooler")
    assert key(config, "deepwordbug") == key(load_config("demo"), "deepwordbug")


def test_a_run_on_the_vectors_is_refused_where_they_cannot_be_had(machine, tmp_path):
    machine("counterfitted", "counterfitted-vectors")
    config = saved(tmp_path)
    machine("counterfitted")
    with pytest.raises(UserError, match=r"counter-fitted vectors .* was not found"):
        key(config, "textfooler")
    assert key(config, "deepwordbug")
