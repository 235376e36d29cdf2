"""`treated report`: means over seeds, in each format."""

import csv
import html
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from treated.cli import main
from treated.evaluation.results import Result, from_cells, to_records
from treated.evaluation.soundness import find_warnings
from treated.metrics import Estimate
from treated.report.groups import group_runs
from treated.report.latex import escape
from treated.report.paper_tables import paper_tables, provenance_lines
from treated.report.run_folder import read_run, write_run

PDFLATEX = shutil.which("pdflatex")
HAS_TEX = PDFLATEX and subprocess.getoutput("kpsewhich booktabs.sty").endswith("booktabs.sty")
needs_tex = pytest.mark.skipif(not HAS_TEX, reason="needs pdflatex and booktabs")
RELEASED = Path(__file__).with_name("run-format-1")
MARKUP = '[1]*a_b* 5% $x^2$ &amp; #1 {}}~\\par|`<b>"--\n\n- www.a.bc http://a.bc :+1: é λ 日本 😀'


@pytest.fixture
def seed_run(run):
    """A run whose detectors have these F1s, with changes to its config and its provenance."""

    def make(seed, f1s=(0.5, 0.6), *, name=None, config=None, **record):
        rows = [
            {
                "attack": "pwws",
                "goal": "flip",
                "sampled": 0,
                "detector": detector,
                "f1": f1,
                "fpr": f1,
            }
            for detector, f1 in zip("abc", f1s, strict=False)
        ]
        incidental = {"seed": seed, "out": f"runs/{seed}", "wandb": {"name": str(seed)}}
        usual = {"data": "imdb", "split": "test", "commit": "a" * 40, "detectors": {"a": 1, "b": 1}}
        return replace(
            run,
            name=name or f"cnn-s{seed}",
            results=from_cells(Result, rows),
            config=incidental | {"model": {"network": "cnn"}} | (config or {}),
            provenance=usual | {"seed": seed} | record,
            victim_warnings=[],
            warnings=[],
        )

    return make


@pytest.fixture
def report(tmp_path):
    """Stores the runs, and returns the path of their report."""

    def write(runs, name):
        folders = [tmp_path / "runs" / str(number) for number in range(len(runs))]
        for run, folder in zip(runs, folders, strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "config.yaml").write_text(yaml.safe_dump(run.config or {}))
            write_run(run, folder, [folder / "config.yaml"])
        assert main(["report", *map(str, folders), "--out", str(tmp_path / name)]) == 0
        return tmp_path / name

    return write


def shown(runs):
    """The cells of the first table by block and detector, with the best starred."""
    table = paper_tables(group_runs(runs))[0]
    return {
        block.title: {name: [f"{c}{'*' * c.best}" for c in cells] for name, cells in block.rows}
        for block in table.blocks
    }


def test_the_mean_and_sample_deviation_leave_out_what_is_missing(seed_run):
    f1s = [(0.9, None, None), (0.8, 0.5, None), (0.7, 0.7, None)]
    assert shown([seed_run(seed, own) for seed, own in enumerate(f1s)]) == {
        "cnn: pwws": {  # FPR, then F1
            "a": ["80.0 ± 10.0", "80.0 ± 10.0*"],
            "b": ["60.0 ± 14.1 (n=2)*", "60.0 ± 14.1 (n=2)"],
            "c": ["–", "–"],
        }
    }


def test_one_seed_has_no_deviation_and_figures_that_look_equal_tie(seed_run):
    (rows,) = shown([seed_run(0, (0.90001, 0.9, 0.2))]).values()
    assert [cells[1] for cells in rows.values()] == ["90.0*", "90.0*", "20.0"]


def test_what_only_some_seeds_have_is_not_said_of_all(seed_run):
    runs = [seed_run(seed, victim=f"model{seed}") for seed in range(3)]
    runs[0].results["variant"] = ["tuned", "bounded"]
    for run in runs[1:]:
        run.results["variant"] = ["", "bounded"]
    groups = group_runs(runs)
    notes = ["* a is a variant: tuned (1 of 3 seeds).", "* b is a variant: bounded."]
    assert paper_tables(groups)[0].notes == notes
    assert "victim model0, model1, model2;" in provenance_lines(groups)[0]


def test_a_caption_names_a_data_set_but_not_a_users_file(seed_run):
    own = seed_run(0, config={"data": {"train": "train.csv"}}, data="train")
    titles = [paper_tables(group_runs([run]))[0].title for run in (seed_run(0), own)]
    assert titles == ["Detection of adversarial texts (imdb)", "Detection of adversarial texts"]


@pytest.mark.parametrize("name", ["t.tex", "t.md", "t.csv"])
def test_a_seeds_doubts_reach_every_table(seed_run, report, name):
    row = {"attack": "pwws", "goal": "flip", "detector": "a", "attacked": 40, "successes": 100}
    runs = [seed_run(seed) for seed in range(3)]
    for run, stopped in zip(runs, (0, 37, 20), strict=True):
        rows = to_records(Result, from_cells(Result, [row | {"budget_rows": stopped}]))
        run.warnings.extend(find_warnings([replace(rows[0], f1=Estimate(0.5, 0.4, 0.6))]))
    assert any("flagging everything" in warning for warning in runs[0].warnings)
    text = report(runs, name).read_text().replace("\\", "")
    assert re.search(
        r"Seed 1\. Searches ran out .*\(37 of 40 texts\)\. .* holds for seed 2\.", text
    )
    assert "flagging everything" not in text  # the table itself shows that


def test_a_note_says_what_false_alarms_mean_under_protect(seed_run):
    tables = [paper_tables(group_runs([seed_run(0, config=own)])) for own in ({}, {"protect": [1]})]
    assert ["protected label" in "".join(own[0].notes) for own in tables] == [False, True]


def test_the_same_seed_twice_is_one_seed(seed_run):
    (group,) = group_runs([seed_run(0), seed_run(0, (0.9, 0.9), name="again"), seed_run(1)])
    assert group.lines[0].spread("f1") == (0.5, 0, 2)
    assert "again is left out" in group.warnings[0]


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"config": {"model": {"network": "lstm"}}}, "model.network=lstm"),
        ({"detectors": {"a": 2, "b": 1}}, "a version=2"),
        ({"detectors": {}, "commit": None}, "a version=none"),
        ({"attacks": {"pwws": {"resources": {"wordnet": "12ab"}}}}, "pwws build="),
        ({"data": "imdb (sample)"}, "data=imdb (sample)"),
        ({"files": {"data.train": "12ab"}}, "data.train=sha256:12ab"),
    ],
)
def test_unlike_runs_are_never_averaged(seed_run, changes, told):
    runs = [seed_run(0), seed_run(1), seed_run(2, **changes), seed_run(3, **changes)]
    usual, other = group_runs(runs)
    assert (usual.seeds, other.seeds) == ("0, 1", "2, 3")
    assert usual.name != other.name
    assert told in other.name + "".join(other.warnings)


def test_an_older_run_of_the_same_config_says_why_it_stands_apart(seed_run):
    newer = seed_run(1, name="new", config={"attack": {"neighbours": "table"}})
    old, new = group_runs([seed_run(0, name="old", detectors={}), newer])
    assert "since it has a version=none" in old.warnings[0]
    assert "since it has a version=1" in new.warnings[0]


def test_the_same_texts_and_detectors_are_alike_at_any_path_and_in_any_order(seed_run):
    def config(path, methods):
        return {"data": {"train": path}, "detect": {"methods": methods}, "cluster": {"qos": path}}

    files = {"data.train": "12ab"}
    first = seed_run(0, name="01", config=config("a.csv", ["a", "b"]), files=files)
    second = seed_run(1, name="02", config=config("/data/b.csv", ["b", "a"]), files=files)
    (group,) = group_runs([first, second])
    assert (group.name, group.warnings) == ("imdb/cnn", [])


@pytest.mark.parametrize(
    ("victims", "warned"),
    [
        (["models/best"] * 2, True),
        (["mine:predict"] * 2, False),
        ([f"runs/cnn/seed-{seed}/guard/classifier" for seed in (0, 1)], False),
    ],
)
def test_a_ready_made_victim_that_changed_between_seeds_is_noticed(seed_run, victims, warned):
    runs = [
        seed_run(seed, config={"model": {"victim": victim}}, victim_digest=f"digest{seed}")
        for seed, victim in enumerate(victims)
    ]
    (group,) = group_runs(runs)
    assert ["victim's weights" in warning for warning in group.warnings] == [True] * warned


@pytest.mark.parametrize("name", ["t.tex", "t.md", "t.csv", "t.html"])
def test_every_format_says_that_the_commits_differ(seed_run, report, capsys, name):
    path = report([seed_run(0), seed_run(1, commit="b" * 40 + "-dirty")], name)
    for text in (path.read_text(), capsys.readouterr().err):
        assert "differ in commit (seed 0: aaaaaaa; seed 1: bbbbbbb-dirty)" in text


def test_runs_of_the_first_release_are_grouped_by_their_configs(tmp_path, capsys):
    folders = [shutil.copytree(RELEASED, tmp_path / name) for name in ("a", "b", "bare", "mixed")]
    for seed, folder in enumerate(folders):
        manifest = (folder / "run.json").read_text()
        (folder / "run.json").write_text(manifest.replace('"seed": 0', f'"seed": {seed}'))
        if folder.name != "bare":
            (folder / "config.yaml").write_text(f"seed: {min(seed, 1)}\neval: {{split: test}}")
    assert [group.seeds for group in group_runs(list(map(read_run, folders)))] == ["0, 1", "2", "3"]
    assert main(["report", *map(str, folders), "--out", str(tmp_path / "t.md")]) == 0
    assert "seeds 0, 1; commit unrecorded" in (tmp_path / "t.md").read_text()
    assert capsys.readouterr().err.count("Without its config.yaml") == 2


def seeds_of(make_run, name, **settings):
    runs = [make_run(f"{name}/seed-{seed}", seed=seed, **settings) for seed in range(2)]
    return [replace(run, config={"model": {"network": name}}) for run in runs]


@pytest.fixture(scope="module")
def hostile(make_run):
    attacks = [("genetic", "flip"), (MARKUP, "flip"), (MARKUP, "adaptive")]
    settings = {
        "detectors": ("[2pt]", "*", MARKUP),
        "attacks": attacks,
        "word": MARKUP + "\ud800\0",
    }
    return seeds_of(make_run, MARKUP, **settings)


def compiled(*tables):
    """pdflatex's log. It stops at the first error."""
    folder, inputs = tables[0].parent, "".join(rf"\input{{{table.stem}}}" for table in tables)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (folder / "paper.tex").write_text(rf"{start}{inputs}\end{{document}}")
    command = [PDFLATEX, "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return (folder / "paper.log").read_text(errors="replace")


@needs_tex
def test_a_whole_benchmark_compiles_and_fits_its_pages(make_run, report):
    recipes = ("pwws", "genetic", "deepwordbug", "textbugger", "textfooler", "bae")
    attacks = [*((name, "flip") for name in recipes), ("pwws", "confident"), ("pwws", "adaptive")]
    detectors = ("treated", "treated-margin", *(f"rival{n}" for n in range(8)), "combined")
    runs = seeds_of(make_run, "imdb-cnn", detectors=detectors, attacks=attacks, successes=4)
    table = report(runs + seeds_of(make_run, "sst2-lstm"), "table.tex")
    assert not re.search("Overfull|too large|Missing character", compiled(table))
    labels = re.findall(r"\\label\{(.*)\}", table.read_text())
    assert len(set(labels)) == len(labels) > 5


@needs_tex
def test_any_text_compiles(hostile, report, tmp_path):
    table = report(hostile, "table.tex")
    assert table.read_bytes().isascii()
    letters = map(chr, [*range(0x400), *range(0x1E00, 0x1F00), *range(0x2000, 0x2200)])
    (tmp_path / "letters.tex").write_text(" ".join(map(escape, letters)))
    assert "Missing character" not in compiled(table, tmp_path / "letters.tex")


def test_latex_keeps_what_it_can_set_and_spells_out_the_rest():
    assert escape("a_b 5% x--y") == r"a\_b 5\% x-{}-y"
    assert escape("\\input{x}") == r"\textbackslash{}input\{x\}"
    assert escape("e\u0301ßλ日\n") == r"{\'{e}}{\ss}$\lambda${[}U+65E5{]}{[}U+000A{]}"


def test_the_best_is_bold(seed_run, report):
    runs = [seed_run(0), seed_run(1, (0.5, 0.8))]
    assert r"& \textbf{70.0}{\scriptsize\,$\pm$\,14.1} \\" in report(runs, "t.tex").read_text()
    assert "| b | 70.0 ± 14.1 | **70.0** ± 14.1 |" in report(runs, "t.md").read_text()
    assert '<td class="key">70.0<span> ± 14.1</span>' in report(runs, "t.html").read_text()


def test_markdown_keeps_text_as_text(hostile, report):
    text = report(hostile, "table.md").read_text()
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    ours = {"h3", "p", "table", "thead", "tbody", "tr", "th", "td", "em", "strong", "ul", "li"}
    assert set(re.findall(r"<(\w+)", page)) == ours
    cells = map(html.unescape, re.findall("<td[^>]*>(.*)</td>", page))
    assert " ".join(MARKUP.split()) + "*" in cells


def test_the_page_keeps_text_as_text(seed_run, report):
    page = report([seed_run(seed, name="<u>x") for seed in (0, 1)], "t.html").read_text()
    assert "<h1>&lt;u&gt;x, over 2 seeds</h1>" in page and "<u>" not in page


def test_the_csv_has_shares_counts_and_no_formula(seed_run, report):
    runs = [seed_run(0, (0.5, 0.25), name="=1+1"), seed_run(1, (1, None), name="=1+1")]
    with report(runs, "t.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["figure"] == "f1"]
    columns = ("run", "detector", "mean", "sd", "n", "seeds", "detector_version", "commit")
    assert [[row[column] for column in columns] for row in rows] == [
        ["'=1+1", "a", "0.75", str(0.125**0.5), "2", "0, 1", "1", "aaaaaaa"],
        ["'=1+1", "b", "0.25", "", "1", "0, 1", "1", "aaaaaaa"],
    ]


@pytest.mark.parametrize("name", ["report", "r.HTM", "r-0.1", "r.html.new", "tmp.Xk3Jd9sLqw"])
def test_a_name_without_a_format_gets_the_page(seed_run, report, capsys, name):
    assert "<!doctype html>" in report([seed_run(0)], name).read_text()
    assert "is an HTML page" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["t.txt", "t.tex.new"])
def test_an_unknown_extension_gets_the_page_and_a_warning(seed_run, report, capsys, name):
    assert "<!doctype html>" in report([seed_run(0)], name).read_text()
    assert f"{name} is an HTML page" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["t.pdf", "t.XLSX", "t.html.json"])
def test_a_format_that_cannot_be_written_is_refused(tmp_path, name):
    (path := tmp_path / name).touch()
    assert main(["report", str(RELEASED), "--out", str(path)]) == 2
    assert not path.read_bytes()


@pytest.mark.parametrize("name", ["t.tex", "t.md", "t.csv"])
def test_a_table_replaces_a_table_unless_that_was_edited(seed_run, report, capsys, name):
    first = report([seed_run(0)], name).read_bytes()
    path = report([seed_run(1)], name)
    assert path.read_bytes() != first
    path.write_bytes(edited := path.read_bytes().replace(b"etector", b"efence"))
    assert main(["report", str(RELEASED), "--out", str(path)]) == 2
    assert "Will not write" in capsys.readouterr().err
    assert path.read_bytes() == edited
