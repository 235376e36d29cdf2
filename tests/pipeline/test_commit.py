"""Results name the commit of the source that ran, and never somebody else's."""

import json
import shutil
import subprocess

import pytest

from treated.pipeline.provenance import source_commit

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(folder, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")


def package_in(folder):
    (folder / "treated").mkdir(parents=True)
    (folder / "treated" / "__init__.py").write_text("x = 1\n")
    return folder / "treated"


def install_in(folder, origin):
    package = package_in(folder)
    (package / "configs").mkdir()
    (record := folder / "treated-0.1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: treated\nVersion: 0.1.0\n")
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    return package


def test_only_changes_to_tracked_source_mark_a_checkout(tmp_path):
    package = package_in(tmp_path)
    (tmp_path / "README.md").write_text("One")
    commit = commit_all(tmp_path)
    (tmp_path / "README.md").write_text("Two")
    (package / "notes.txt").write_text("untracked")
    assert source_commit(package) == commit
    (package / "__init__.py").write_text("x = 22\n")
    assert source_commit(package) == f"{commit}-dirty"


def test_a_process_keeps_the_commit_that_it_imported(tmp_path):
    package = package_in(tmp_path)
    commit = commit_all(tmp_path)
    assert source_commit(package) == commit
    (tmp_path / "README.md").write_text("One")
    commit_all(tmp_path)
    assert source_commit(package) == commit
    (package / "__init__.py").write_text("x = 22\n")
    commit_all(tmp_path)
    assert source_commit(package) == f"{commit}-dirty"


def test_a_worktree_has_its_own_commit_whatever_git_dir_says(tmp_path, monkeypatch):
    main = package_in(tmp_path / "main").parent
    first = commit_all(main)
    git(main, "worktree", "add", "-q", "--detach", str(tmp_path / "tree"))
    (main / "README.md").write_text("One")
    commit_all(main)
    monkeypatch.setenv("GIT_DIR", str(main / ".git"))
    monkeypatch.chdir(main)
    assert source_commit(tmp_path / "tree" / "treated") == first


@pytest.mark.parametrize("place", [".venv/site-packages", "."])
@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (None, None),
        ({"url": "file:///treated.whl", "archive_info": {}}, None),
        ({"url": "file:///treated", "vcs_info": {"vcs": "git", "commit_id": "abc1"}}, "abc1"),
    ],
)
def test_an_install_ignores_the_repository_around_it(tmp_path, place, origin, expected):
    package = install_in(tmp_path / place, origin)
    commit_all(tmp_path)
    assert source_commit(package) == expected


def test_unpacked_source_in_another_repository_has_no_commit(tmp_path):
    package = package_in(tmp_path / "vendor")
    commit_all(tmp_path)
    assert source_commit(package) is None


def test_without_git_there_is_no_commit(tmp_path, monkeypatch):
    package = package_in(tmp_path)
    commit_all(tmp_path)
    monkeypatch.setenv("PATH", "")
    assert source_commit(package) is None
