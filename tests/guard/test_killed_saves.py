import os
import signal
import stat
import subprocess
import sys

import pytest
from safetensors.numpy import save_file

from tests.detectors.toys import sentiment
from tests.guard.test_bundle import FIXTURE, function_guard
from treated import Guard, UserError
from treated.detectors.baselines.confidence import Confidence

KILLED_SAVE = """
import os, pathlib, signal, sys
from treated import Guard

guard = Guard.load(sys.argv[1], lambda texts: [[1, 0]] * len(texts), allow_other_classifier=True)
rename, left = pathlib.Path.rename, int(sys.argv[2])

def rename_until_killed(path, target):
    global left
    if left:
        rename(path, target)
    if (left := left - 1) <= 0:
        os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.rename = rename_until_killed
Guard(guard.detector, 0.4).save(sys.argv[1])
"""


@pytest.mark.parametrize(("renames", "threshold"), [(0, 0.1), (1, 0.1), (2, 0.4)])
def test_the_next_save_clears_up_and_no_guard_is_lost(renames, threshold, tmp_path):
    function_guard(0.1).save(tmp_path / "guard")
    command = [sys.executable, "-c", KILLED_SAVE, tmp_path / "guard", str(renames)]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".guard-*"))
    if renames == 1:
        with pytest.raises(UserError, match=r"interrupted save left the guard in .*previous"):
            Guard.load(tmp_path / "guard", sentiment)

    function_guard().save(tmp_path / "other")
    assert sorted(os.listdir(tmp_path)) == ["guard", "other"]
    loaded = Guard.load(tmp_path / "guard", sentiment, allow_other_classifier=True)
    assert loaded.threshold == threshold


def test_a_live_save_is_left_alone(tmp_path):
    class Interleaved(Confidence):
        def save(self, folder):
            (folder / "early").write_text("written")
            function_guard().save(tmp_path / "other")

    function_guard(detector=Interleaved).save(tmp_path / "guard")
    assert (tmp_path / "guard" / "detector" / "early").exists()
    assert sorted(os.listdir(tmp_path)) == ["guard", "other"]


def test_a_failed_write_of_weights_is_one_message(tmp_path):
    class Unlucky(Confidence):
        def save(self, folder):
            save_file({}, folder / "missing" / "weights.safetensors")

    with pytest.raises(UserError, match=r"Cannot save the guard to .*No such file"):
        function_guard(detector=Unlucky).save(tmp_path / "guard")
    assert not os.listdir(tmp_path)


def test_files_get_the_mode_of_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        Guard.load(FIXTURE).save(tmp_path / "guard")
    finally:
        os.umask(before)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o750), (False, 0o640)}
