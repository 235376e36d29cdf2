import subprocess
import sys

import pytest

from tests.tiny_run import write_config
from treated.cli import main


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from treated.cli import main; main(['--help']); "
        "print(sorted({'torch', 'numpy', 'omegaconf', 'pandas'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "calibrate" in output
    assert output.splitlines()[-1] == "[]"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.refs=3", "model.references"),
        ("trainer.max_epoch=3", "trainer.max_epochs"),
        ("attack.examples=ten", "attack.examples"),
        ("model.network=roberta", "fixed width"),
        ("model.references=7", "does not divide"),
        ("model.aggregation=whole", "'mask' or 'additive'"),
        ("data.train=absent.csv", "absent.csv"),
        ("attack.file=absent.csv", "absent.csv"),
        ("model.victim=./absent", "./absent"),
        ("attack.recipes=pwwz", "pwws"),
        ("detect.methods=fgwz", "fgws"),
        ("detect.fpr=0.001", "at least 999"),
        ("out=tiny.yaml", "is a file"),
    ],
)
def test_a_users_error_is_one_message_before_any_work(
    override, message, toy_files, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TREATED_CACHE", str(tmp_path / "cache"))
    assert main(["run", write_config(tmp_path, toy_files), "wandb.mode=disabled", override]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "cache" / "stages").exists()
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    "arguments",
    [["run", "absent.yaml"], ["detect", "absent", "-"], ["report", "absent"], ["sweep", "absent"]],
)
def test_a_missing_file_is_named(arguments, capsys):
    assert main(arguments) == 2
    assert "absent" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "named", "foreign"),
    [
        (["train", "demo", "data.train=two.csv"], "data.text_column", "--"),
        (["detect", "guard", "two.csv"], "--text-column", "data."),
        (["calibrate", "my:model", "two.csv", "--out", "guard"], "--text-column", "data."),
    ],
)
def test_a_hint_names_an_option_of_the_command_that_was_run(
    arguments, named, foreign, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two.csv").write_text("body,comment,label\nsee you at ten,thanks a lot then,a\n")
    assert main(arguments) == 2
    message = capsys.readouterr().err
    assert named in message and foreign not in message


@pytest.mark.parametrize(
    ("typed", "names"),
    [("a b --fpr 0.2", ["a", "b"]), ("a,b", ["a", "b"]), ("a --lexicons b", ["a", "b"]), ("", [])],
)
def test_a_list_flag_takes_every_name_up_to_the_next_flag(typed, names, monkeypatch):
    given = {}
    monkeypatch.setattr("treated.guard.commands.calibrate", lambda *_, **flags: given.update(flags))
    assert main(["calibrate", "m", "f", "--out", "g", "--lexicons", *typed.split()]) == 0
    assert (given["lexicons"], given["certify"]) == (names, None)
