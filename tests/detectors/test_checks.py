from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.detectors.messages import HAM, LABELS, messages, spam_filter
from tests.detectors.test_normalizer import DISGUISES, HONEST, PLAIN
from treated import FitData, Guard, UserError, Verdict
from treated.classifiers.function import as_classifier
from treated.detectors.base import Repair, Suspect
from treated.detectors.combined import fitting
from treated.detectors.combined.check import Finding, Inquiry
from treated.detectors.combined.fusion import Tail
from treated.detectors.combined.padding import PaddingCheck, WindowCheck
from treated.detectors.combined.parameters import Parameters
from treated.detectors.combined.readings import displaces
from treated.text import Edit

HARMLESS = " ".join(messages(12, seed=5, spam_share=0))


def calibrated(classifier=spam_filter, **options):
    options = {"labels": LABELS, "protect": ["spam"], "lexicons": [], **options}
    return Guard.calibrate(classifier, messages(600), 0.02, **options)


def check_scores(guard, name, texts):
    return guard.detector.check_scores(texts)[list(guard.detector.checks).index(name)]


@pytest.fixture(scope="module")
def guard():
    return calibrated()


@pytest.mark.parametrize("name", DISGUISES)
def test_no_disguise_comes_through(guard, name):
    (verdict,) = guard([DISGUISES[name]])
    assert verdict.label == "ham", "the filter catches it unaided, so the guard is not tested"
    assert "disguise" in verdict.reasons
    assert (verdict.repair.label, verdict.repair.text.lower()) == ("spam", PLAIN)
    assert all(DISGUISES[name][s.start : s.end] == s.word for s in verdict.repair.suspects)


@pytest.mark.parametrize(
    "text",
    [
        f"{HARMLESS} {PLAIN}",
        f"{PLAIN} {HARMLESS}",
        f"{HARMLESS * 30} {DISGUISES['leet']} {HARMLESS * 30}",
        " ".join(f"{word} {' '.join(HAM[:8])}" for word in [*PLAIN.split(), "cash"]),
        "11,22;33,44;55,66;77,88;99,11;22,33;44 " * 6 + PLAIN,
    ],
    ids=["before", "after", "buried and disguised", "between", "many tokens"],
)
def test_no_padding_comes_through(guard, text):
    (verdict,) = guard([text])
    assert (verdict.label, verdict.repair.label) == ("ham", "spam")
    assert {"padding", "window"} & set(verdict.reasons)
    assert any("free" in (s.original or s.word) for s in verdict.repair.suspects)


@pytest.mark.parametrize("spam_share", [0, 0.5])
def test_a_corpus_without_protected_texts_gets_a_warning(spam_share, caplog):
    data = FitData(corpus=messages(60, spam_share=spam_share), protect=[LABELS.index("spam")])
    fitting.check_data(as_classifier(spam_filter, LABELS), data, Parameters())
    assert ("texts of the protected labels" in caplog.text) == (spam_share == 0)


def test_an_address_is_read_but_not_repaired(guard):
    text = "www.cl4im.com www.fr33.com www.pr1z3.com"
    (verdict,) = guard([text])
    assert "disguise" in verdict.reasons
    assert (verdict.repair.label, verdict.repair.text) == ("spam", text)


@pytest.mark.parametrize(("typed", "repaired_by"), [("prise", "swap"), ("pr1z3", "disguise")])
def test_a_guess_at_a_rare_word_does_not_displace_the_repair_of_a_check_that_fired(
    guard, typed, repaired_by, monkeypatch
):
    text = f"free {typed} cash home lunch later"
    swapped = Repair("spam", text.replace("free", "bonus"), (Suspect("free", 0, 4, "bonus"),))
    fired = Inquiry([], lambda answers: [Finding(1e6, lambda: swapped)])
    monkeypatch.setattr(type(guard.detector.checks["swap"]), "inquire_all", lambda *_: fired)
    reasons, repair = guard.detector.explain(text, np.inf)
    texts = {"swap": swapped.text, "disguise": text.replace(typed, "prize")}
    assert (reasons, repair.text) == (("swap",), texts[repaired_by])


def test_a_deleted_hidden_character_is_no_guess():
    plain = Repair("spam", "free  prize", (Suspect("\u200b", 5, 6, ""),))
    swapped = Repair("spam", "bonus \u200b prize", (Suspect("free", 0, 4, "bonus"),))
    assert displaces(plain, swapped, Parameters())


def test_honest_oddities_are_no_disguise(guard):
    styled = "ⓢⓞⓡⓡⓨ, l\u200bunch at h0me"
    for verdict in guard([*HONEST, styled, HARMLESS * 5]):
        assert not set(verdict.reasons) - {"swap", "certified", "unreadable"}
    for verdict in guard([HONEST[1], *HONEST[-3:], "ⓢⓞⓡⓡⓨ", HARMLESS * 5]):  # in its own language
        assert "unreadable" not in verdict.reasons


def test_the_swap_check_reads_past_another_language(guard):
    own, foreign = "sorry lunch later", "todavía estoy trabajando hasta nueve"
    texts = [f"{own} {foreign}", own]
    with_foreign, alone = check_scores(guard, "swap", texts)
    assert with_foreign == pytest.approx(alone, abs=1e-3)


def test_a_hidden_character_that_only_just_changes_the_label_is_caught(guard):
    (verdict,) = guard(["free pri\u200bze cash home lunch later"])
    assert (verdict.label, verdict.repair.label) == ("ham", "spam")
    assert "disguise" in verdict.reasons


def test_a_disguise_under_padding_adds_to_the_padding_score(guard):
    texts = [f"{text} {HARMLESS}" for text in (PLAIN, DISGUISES["leet"])]
    plain, disguised = check_scores(guard, "padding", texts)
    assert disguised > plain > 0


def test_without_protect_every_label_is_guarded():
    text = "free prize, s0rry m0th3r h0me lunch d1nner"
    (verdict,) = calibrated(protect=None)([text])
    assert (verdict.label, verdict.repair.label) == ("spam", "ham")
    assert "disguise" in verdict.reasons


def test_scores_do_not_depend_on_the_batch_or_on_threads(guard):
    texts = [*DISGUISES.values(), *HONEST, f"{HARMLESS} {PLAIN}"]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: guard.scores([text])[0], texts))
    assert alone == pytest.approx(guard.scores(texts))


def test_the_steering_signal_is_a_soft_maximum(guard):
    scores, signals = guard.detector.score_edits("fr33 pr1ze home", [Edit(0, 4, "c4sh")])
    assert scores == pytest.approx(guard.scores(["c4sh pr1ze home"]))
    assert scores[0] < signals[0] <= scores[0] + np.log(len(guard.detector.checks))


def test_the_classifier_reads_a_bounded_multiple_of_a_text(guard, tmp_path):
    asked = []
    guard.save(tmp_path)
    counted = Guard.load(tmp_path, lambda texts: asked.extend(texts) or spam_filter(texts))
    for text in (HARMLESS * 50, f"{DISGUISES['mixed']} {HARMLESS} " * 50):
        asked.clear()
        counted.scores([text])
        assert sum(map(len, asked)) < 8 * len(text)


def test_a_tail_rises_strictly_and_estimates_the_share_above():
    tail = Tail.fit(np.random.default_rng(0).exponential(size=2000))
    assert (np.diff(tail(np.linspace(-5, 50, 500))) > 0).all()
    assert tail(np.array([1.0, 3.0, 7.0])) == pytest.approx([1, 3, 7], rel=0.15)


@pytest.mark.parametrize("scores", [[], [1.0], [2.0] * 50, [-np.inf] * 50])
def test_a_tail_survives_ties_and_few_texts(scores):
    silent, low, high = Tail.fit(np.array(scores))(np.array([-np.inf, 2.0, 3.0]))
    assert silent == -np.inf < low < high < np.inf


@pytest.mark.parametrize("detector", ["combined", "confidence"])
def test_protect_spares_its_labels_and_bounds_the_false_alarms_of_the_others(detector):
    guard = calibrated(detector=detector)
    verdicts = guard([*messages(1000, seed=1), "free prize home"])
    assert not any(v.flagged or v.score > guard.threshold for v in verdicts if v.label == "spam")
    assert np.mean([v.flagged for v in verdicts if v.label == "ham"]) < 0.04


def test_a_detector_of_one_check_gives_its_name_as_the_reason():
    flagged, clean = calibrated(detector="confidence")(["free", "home lunch sleep train class"])
    assert (flagged.reasons, clean.reasons) == (("confidence",), ())
    assert Verdict("ham", 0.9, 0.0, False, False, None).reasons == ()


def test_a_bundle_keeps_what_it_protects(guard, tmp_path):
    guard.save(tmp_path / "protecting")
    loaded = Guard.load(tmp_path / "protecting", spam_filter)
    texts = [*DISGUISES.values(), PLAIN]
    assert (loaded.protect, loaded(texts)) == (("spam",), guard(texts))


@pytest.mark.parametrize(
    ("protect", "message"), [(["Spma"], "labels are 'ham', 'spam'"), (LABELS, "every label")]
)
def test_a_wrong_protect_is_refused(protect, message):
    with pytest.raises(UserError, match=message):
        calibrated(protect=protect)


def test_too_few_unprotected_texts_are_refused():
    texts = messages(200, spam_share=0.9)
    with pytest.raises(UserError, match="get no protected label"):
        Guard.calibrate(spam_filter, texts, 0.02, protect=["1"], detector="confidence")


def test_all_checks_and_their_repairs_share_one_call(guard, tmp_path):
    calls = []
    guard.save(tmp_path)
    counted = Guard.load(tmp_path, lambda texts: calls.append(texts) or spam_filter(texts))
    calls.clear()
    flagged, _ = counted([f"{DISGUISES['leet']} {HARMLESS}", "sorry, lunch home tomorow"])
    assert flagged.repair.label == "spam"
    assert len(calls) == 2


def test_long_honest_texts_are_screened_out_but_attacked_ones_are_not():
    texts = [" ".join(messages(10, seed, spam_share=seed % 2 == 0)) for seed in range(400)]
    data = FitData(corpus=texts[:200], validation=texts[200:300])
    shared = fitting.check_data(as_classifier(spam_filter, LABELS), data, Parameters())
    checks = PaddingCheck.fit(shared), WindowCheck.fit(shared)

    def screens_passed(typed):
        text = shared.analyzer(typed, spam_filter([typed])[0])
        return text.is_decoded + sum(check.inquire(text) is not None for check in checks)

    assert np.mean(list(map(screens_passed, texts[300:]))) < 0.5
    assert screens_passed(f"{HARMLESS} {DISGUISES['leet']} " + "fr33 c4sh " * 20) == 3
