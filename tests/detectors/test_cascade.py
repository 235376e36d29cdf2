from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.tricks import TRICKS
from tests.detectors.messages import HAM, LABELS, messages, spam_filter
from tests.detectors.test_normalizer import DISGUISES, PLAIN
from treated import FitData, Guard, UserError
from treated.classifiers.function import as_classifier
from treated.detectors.combined import analysis, fitting
from treated.detectors.combined.cascade import Cascade
from treated.detectors.combined.detector import Combined
from treated.detectors.combined.fusion import Tail
from treated.detectors.combined.normalize.normalizer import Normalizer
from treated.guard.calibration import calibrated_threshold

HONEST = messages(400, seed=7, spam_share=0)


class Counting:
    def __init__(self):
        self.asked = []

    def __call__(self, texts):
        self.asked += texts
        return spam_filter(texts)


@pytest.fixture(scope="module")
def counting():
    return Counting()


@pytest.fixture(scope="module")
def guard(counting):
    return Guard.calibrate(
        counting, messages(1200), 0.01, labels=LABELS, protect=["spam"], lexicons=[]
    )


def behind(guard, cascade):
    own = guard.detector
    detector = Combined(own.analyzer, list(own.checks.values()), own.shares, own.tails, cascade)
    return Guard(detector, guard.threshold, protect=guard.protect)


def analyzed(guard, text):
    return guard.detector.analyzer(text, np.array([1 - 1e-9, 1e-9]))


def test_most_honest_texts_are_not_decoded(guard, monkeypatch):
    decoded, decode = set(), Normalizer.decode
    monkeypatch.setattr(
        Normalizer, "decode", lambda self, text, form: decoded.add(text) or decode(self, text, form)
    )
    guard(HONEST)
    assert 0 < len(decoded) < 0.15 * len(HONEST)


def test_the_surrogate_spares_the_classifier_most_questions(counting):
    guard = Guard.calibrate(counting, messages(1200), 0.1, labels=LABELS, lexicons=[])
    counts = []
    assert guard.detector.cascade.screen.floor is None
    for each in (guard.detector.cascade, Cascade()):
        counting.asked.clear()
        behind(guard, each)(HONEST)
        counts.append(len(counting.asked) - len(HONEST))
    assert counts[0] < counts[1] / 2


def test_honest_texts_cost_few_further_queries(guard, counting):
    counting.asked.clear()
    guard(HONEST)
    assert len(HONEST) <= len(counting.asked) <= 1.3 * len(HONEST)


def test_the_cascade_lets_no_trick_past_that_the_checks_would_flag(guard):
    rng = Random(0)
    tricks = [trick for family in TRICKS.values() for trick in family.values()]
    texts = [*DISGUISES.values(), *(trick(PLAIN, rng, HONEST[0]) for trick in tricks)]
    flagged = [t for t, v in zip(texts, behind(guard, Cascade())(texts), strict=True) if v.flagged]
    assert len(flagged) > len(texts) / 2
    assert [
        t for t, verdict in zip(flagged, guard(flagged), strict=True) if not verdict.flagged
    ] == []


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.sampled_from(sorted(DISGUISES)), st.lists(st.sampled_from(HAM), max_size=30), st.booleans()
)
def test_no_padding_takes_a_disguise_below_the_screen(guard, name, padding, before):
    screen, parts = guard.detector.cascade.screen, [DISGUISES[name], " ".join(padding)]
    assert screen.floor is not None
    assert not screen.is_plain(analyzed(guard, "\n".join(parts[:: -1 if before else 1])))


def test_the_proof_holds_for_a_text_that_leaves(guard):
    everything_leaves = Cascade(replace(guard.detector.cascade.screen, floor=1e9))
    padded = f"{PLAIN} {' '.join(HONEST[:12])}"
    assert guard.certify([PLAIN]) == [True]
    (verdict,) = behind(guard, everything_leaves)([padded])
    assert (verdict.label, verdict.reasons) == ("ham", ("certified",))


def test_a_text_that_leaves_a_guard_with_no_proof_has_a_finite_score():
    guard = Guard.calibrate(
        spam_filter, messages(1200), 0.01, labels=LABELS, protect=["spam"], lexicons=[], certify=[]
    )
    scores = guard.scores(HONEST)
    assert np.median(scores) == guard.detector.cascade.screen.silent_score < guard.threshold


def gibberish(seed):
    rng = Random(seed)
    return " ".join("".join(rng.choices("aeiostnrl", k=7)) for _ in range(4000))


@pytest.mark.parametrize("hidden", ["pirze", "pr1z3", "prrrize", "xprizex", "pr ize", "p|2ize"])
def test_a_hidden_keyword_raises_more_doubt_than_an_open_one(guard, hidden):
    doubt = guard.detector.cascade.screen.doubt
    as_is, disguised, harmless = (analyzed(guard, f"your {w}") for w in ("prize", hidden, "zzyzx"))
    assert doubt(disguised) > doubt(as_is) + as_is.typed_strength / 2
    assert doubt(disguised) > doubt(harmless) + as_is.typed_strength


@pytest.mark.parametrize("text", ["_your _prize", "_your_ *prize*", "prize<i hidden>home</i>"])
def test_markup_never_leaves(guard, text):
    screen = replace(guard.detector.cascade.screen, floor=1e9)
    assert screen.is_plain(analyzed(guard, "your prize"))
    assert not screen.is_plain(analyzed(guard, text))


def test_a_cipher_in_digits_does_not_leave(guard):
    digits = " ".join(f"{ord(each) * 7919:08d}" for each in PLAIN)
    assert not guard.detector.cascade.screen.is_plain(analyzed(guard, digits))


def test_a_threshold_that_would_pass_unread_texts_is_refused(guard):
    texts = [*HONEST[:290], *map(gibberish, range(3))]
    assert calibrated_threshold(guard.detector, texts, 0.02) < 10
    with pytest.raises(UserError, match=r"3 clean text.* too much gibberish"):
        calibrated_threshold(guard.detector, texts, 0.01)


def test_one_monstrous_text_does_not_flatten_a_tail():
    scores = np.random.default_rng(0).exponential(size=500)
    assert Tail.fit(np.append(scores, [300, 400])).scale < 2.5 * Tail.fit(scores).scale


def test_work_past_the_budget_ends_in_a_flag(guard, monkeypatch):
    junk = gibberish(0)
    monkeypatch.setattr(Normalizer, "decode", lambda *_: pytest.fail("it was decoded"))
    (verdict,) = Guard(guard.detector, 100.0, protect=guard.protect)([f"{HONEST[0]} {junk}"])
    assert (verdict.label, verdict.reasons) == ("ham", ("unreadable",))


def test_a_long_honest_text_is_within_the_budget(guard):
    assert not guard.detector.cascade.screen.is_over_budget(analyzed(guard, " ".join(HONEST * 5)))


def test_a_score_does_not_depend_on_its_batch_or_on_saving(guard, counting, tmp_path):
    texts = [*HONEST[:20], *DISGUISES.values(), f"{PLAIN} {' '.join(HONEST[:12])}", PLAIN]
    guard.save(tmp_path / "guard")
    loaded = Guard.load(tmp_path / "guard", counting)
    assert loaded.detector.cascade == guard.detector.cascade
    assert [loaded.scores([text])[0] for text in texts] == pytest.approx(guard.scores(texts))


def test_words_that_are_not_asked_about_get_importances_from_their_counts(monkeypatch):
    monkeypatch.setattr(analysis, "FEW_ASKED", 5)
    monkeypatch.setattr(analysis, "TEXTS_A_QUERY", 10**6)
    corpus, counting = messages(600), Counting()
    labels = np.argmax(spam_filter(corpus), axis=1).tolist()
    table = analysis.WordTable.fit(as_classifier(counting, LABELS), corpus, labels, 3, 1e-6)
    assert len(counting.asked) == 1 + 5
    towards_spam = {word: np.diff(table.importances_of[word])[0] for word in [*PLAIN.split(), *HAM]}
    assert min(towards_spam[word] for word in ("free", "prize")) > max(map(towards_spam.get, HAM))


def test_a_corpus_with_a_rare_label_is_labelled_with_few_queries(monkeypatch):
    monkeypatch.setattr(fitting, "FIRST_LABELLED", 300)
    counting, data = Counting(), FitData(corpus=messages(2000, spam_share=0.1))
    texts, labels = fitting.labelled_corpus(as_classifier(counting, LABELS), data)
    assert len(counting.asked) < len(texts) / 2
    assert np.mean(np.argmax(spam_filter(texts), axis=1) == labels) > 0.995
