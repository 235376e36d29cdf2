import numpy as np
import pytest

from treated.detectors.combined.swap.fine_tuning import TuningText, tuning_texts
from treated.text import Edit

POSITIVE = {"great": 3.0, "fine": 1.0, "odd": 0.0, "dull": -2.0, "film": 0.0, "plot": 0.1}


def weights(word):
    return np.array([0.0, POSITIVE[word]]) if word in POSITIVE else None


def made(texts, label, guesses):
    def unmask(gaps, count):
        return [guesses for _ in gaps]

    return tuning_texts(
        texts, np.full(len(texts), label), weights, unmask, np.random.default_rng(0)
    )


def new_words(each):
    return [each.text[start:end] for start, end in each.swapped]


def test_the_spans_follow_edits_that_change_the_length():
    edited = TuningText.edited("a b c", 1, [Edit(4, 5, "sea"), Edit(0, 1, "one")])
    assert edited == ("one b sea", 1, [(0, 3), (6, 9)])


@pytest.mark.parametrize(("label", "usual"), [(1, "dull"), (0, "great")])
def test_the_usual_refill_is_the_guess_that_harms_the_label_most(label, usual):
    guesses = ["odd", "dull", "fine", "great", "plot"]
    refilled = made(["the film"] * 1000, label, guesses)[::2]
    assert {each.label for each in refilled} == {label}
    ranked = sorted(guesses, key=POSITIVE.get, reverse=not label)
    counts = [sum(each.text == f"the {word}" for each in refilled) for word in ranked]
    assert ranked[0] == usual
    assert counts[0] > counts[1] > counts[3] > 0


def test_only_the_three_words_that_support_the_label_most_are_refilled():
    text = "great film , fine plot , dull"
    refilled = made([text] * 300, 1, ["odd"])[::2]
    lost = [set(text.split()) - set(each.text.split()) for each in refilled]
    counts = [sum(word in own for own in lost) for word in ("great", "fine", "plot", "film")]
    assert counts[0] > counts[1] > counts[2] > counts[3] == 0
    assert all(set(new_words(each)) == {"odd"} for each in refilled)


def test_a_stop_word_a_piece_of_a_word_and_the_word_itself_are_no_refills():
    assert made(["so great"], 1, ["the", "ing", "Great", "", ","]) == [("so great", 1, [])]


@pytest.mark.parametrize(("typed", "expected"), [("Great", "Dull"), ("GREAT", "DULL")])
def test_a_refill_takes_the_case_of_the_old_word(typed, expected):
    assert made([f"{typed}!"], 1, ["dUll"])[0] == (f"{expected}!", 1, [(0, 4)])


def test_some_clean_copies_get_random_words_and_only_those_are_marked():
    texts = ["a great film", "é the dull plot", "", "it is"] * 50
    copies = made(texts, 1, [])
    assert 20 < sum(bool(each.swapped) for each in copies) < 60
    for text, each in zip(texts, copies, strict=True):
        pairs = zip(text.split(), each.text.split(), strict=True)
        assert new_words(each) == [new for old, new in pairs if new != old]
