"""The bound on false alarms, on traffic as it really is: repeated, and not all of it honest."""

import random
import zlib

import numpy as np
import pytest

import treated
from treated import Detector, FitData, Guard, UserError
from treated.cli import main
from treated.detectors.combined.detector import Combined
from treated.guard.calibration import divide_texts

LABELS = ["ham", "spam"]
TEMPLATE = "your parcel is on its way"


def blunt_filter(texts):
    return [[0.1, 0.9] if "blatant" in text else [0.9, 0.1] for text in texts]


class Lottery(Detector):
    """Scores lie between 0 and 1, but for the template's and for those of missed spam."""

    needs = frozenset({"corpus"})

    def score(self, texts):
        drawn = np.array([zlib.crc32(text.encode()) / 2**32 for text in texts])
        return (
            np.array([2.0 * (text == TEMPLATE) or 5.0 * ("sly" in text) for text in texts]) + drawn
        )


class Unsteady(Detector):
    """As in any floating-point model, the last digits depend on the batch."""

    def score(self, texts):
        return Lottery.score(self, texts) * (1 + 1e-7 / len(texts))


class Hide(treated.Attack):
    def perturb(self, text, goal, rng):
        return text.replace("blatant", "sly")


def traffic(count, seed=0, template=0.085):
    rng = random.Random(seed)
    return [TEMPLATE if rng.random() < template else f"text {seed} {n}" for n in range(count)]


def flagged(guard, texts):
    return np.mean([verdict.flagged for verdict in guard(texts)])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("corpus", [None, traffic(3000, seed=99)], ids=["alone", "with a corpus"])
def test_a_much_repeated_template_counts_as_often_as_it_comes(corpus, seed):
    texts = traffic(1000, seed)
    guard = Guard.calibrate(blunt_filter, texts, 0.05, corpus=corpus, detector=Lottery, seed=seed)
    assert flagged(guard, traffic(1000, seed=50)) <= 0.05


def test_rounding_does_not_flag_the_text_that_set_the_threshold():
    guard = Guard.calibrate(blunt_filter, traffic(1000), 0.05, detector=Unsteady)
    assert flagged(guard, [TEMPLATE]) == 0
    assert guard.threshold == pytest.approx(guard.scores([TEMPLATE])[0], abs=1e-3)


@pytest.mark.parametrize("detector", [Lottery, Unsteady])
def test_texts_that_are_all_in_the_corpus_are_refused(detector):
    corpus = traffic(1000)
    with pytest.raises(UserError, match="500 of the 500 clean texts are also in the corpus"):
        Guard.calibrate(blunt_filter, corpus[:500], corpus=corpus, detector=detector)


def test_texts_of_the_corpus_do_not_set_the_threshold():
    seen, new = traffic(900, template=0), [f"sly {n}" for n in range(30)]
    clean = [*map(str.upper, seen[:800]), *new]
    guard = Guard.calibrate(blunt_filter, clean, corpus=seen, detector=Lottery)
    assert flagged(guard, new) <= 0.1


def labelled(count, seed=0, template=0.0):
    spam = [f"{'sly' if n % 2 else 'blatant'} {seed} {n}" for n in range(count // 4)]
    return [(text, "ham") for text in traffic(count, seed, template)] + [(t, "spam") for t in spam]


def write(path, rows, header="text,label"):
    path.write_text(f"{header}\n" + "".join(f"{text},{label}\n" for text, label in rows))
    return str(path)


def test_missed_spam_uses_up_no_false_alarms():
    texts, truths = zip(*labelled(400), strict=True)
    options = {"labels": LABELS, "protect": ["spam"], "detector": Lottery}
    guard = Guard.calibrate(blunt_filter, texts, 0.05, true_labels=truths, **options)
    assert 0.9 < guard.threshold < 1
    with pytest.raises(UserError, match="one label for each of the 500 texts"):
        Guard.calibrate(blunt_filter, texts, true_labels=truths[1:], **options)


def calibrate(file, out, *options):
    given = ["--labels", *LABELS, "--protect", "spam", "--detector", f"{__name__}:Lottery"]
    return main(
        ["calibrate", f"{__name__}:blunt_filter", file, "--out", str(out), *given, *options]
    )


@pytest.mark.parametrize(
    ("header", "options"), [("text,label", []), ("text,moderated", ["--label-column", "moderated"])]
)
def test_the_command_takes_the_labels_of_its_file(header, options, tmp_path, capsys):
    file = write(tmp_path / "clean.csv", labelled(400), header)
    assert calibrate(file, tmp_path / "guard", *options) == 0
    assert Guard.load(tmp_path / "guard", blunt_filter, detector=Lottery).threshold < 1
    assert "at most 10% of honest texts" in capsys.readouterr().err


def test_labels_of_another_kind_are_not_taken_for_the_classifiers(tmp_path, capsys):
    rows = [(text, "en" if len(text) % 2 else "fr") for text, _ in labelled(400)]
    file = write(tmp_path / "clean.csv", rows)
    assert calibrate(file, tmp_path / "guard") == 0
    assert "labels that the classifier lacks: " in capsys.readouterr().err
    assert calibrate(file, tmp_path / "guard", "--label-column", "label") == 2


def run(folder, template):
    files = [write(folder / f"{seed}.csv", labelled(800, seed, template)) for seed in (0, 1)]
    settings = [f"data.train={files[0]}", f"data.test={files[1]}", "data.calibration_size=400"]
    settings += ["protect=spam", "model.labels=ham,spam", "detect.guard=Lottery"]
    settings += ["attack.examples=10", "wandb.mode=disabled", f"out={folder / 'out'}"]
    return treated.run("demo", *settings, victim=blunt_filter, attacks=[Hide], detectors=[Lottery])


def test_a_run_sets_and_reports_the_rate_on_honest_texts(tmp_path):
    made = run(tmp_path, template=0)
    (row,) = made.results.itertuples()
    guard = Guard.load(tmp_path / "out/guard", blunt_filter, detector=Lottery)
    assert row.tpr == 1
    assert 0 < row.fpr_clean == flagged(guard, traffic(800, 1, template=0)) < 0.08
    assert made.classes.set_index("label").false_alarms["spam"] == 0
    assert "misses 100 protected texts, and Lottery flags 100" in " ".join(made.notes)


def test_a_run_allows_for_the_templates_of_its_file(tmp_path):
    assert run(tmp_path, template=0.085).results.fpr_clean[0] <= 0.05


@pytest.mark.parametrize(("count", "lent"), [(300, 150), (70, 13), (40, 0)])
def test_with_a_corpus_some_clean_texts_are_lent_and_never_set_the_threshold_alone(count, lent):
    texts, corpus = [f"text {n}" for n in range(count)], [f"other {n}" for n in range(50)]
    data, kept, given = divide_texts(Combined, texts, [], corpus, FitData(fpr=0.05))
    assert (len(given), sorted(kept + given)) == (lent, sorted(texts))
    assert {*data.corpus, *data.validation} == {*corpus, *given}
