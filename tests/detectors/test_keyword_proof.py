"""The proof against `characters` and `insertion`, attacked."""

import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.detectors.messages import HAM, messages
from tests.detectors.test_checks import calibrated
from treated.attacks.disguises import Homoglyph, Invisible, Styled
from treated.detectors.combined.keywords import Skeleton
from treated.evaluation.attacks import is_covered

SKELETON = Skeleton.fit()
FORMS = {}
for character, image in SKELETON.table.items():
    FORMS.setdefault(image, []).append(character)
# What could change how a neighbour is read, if anything had a context.
ADDED = [
    *(*HAM, "dom", "<!--", "-->", "<p hidden>", "</p>", "[", "](x)", "```", "\u202e", "\u2067"),
    *("\b\b\b\b\b", "=", "&#", "\\", "ǝ", "e", "f r", "\u0301", "免", "ZnJlZQ", "Σ"),
]
SPAM = messages(40, seed=3, spam_share=1)


@pytest.fixture(scope="module", params=["combined", "certified"])
def guard(request):
    return calibrated(detector=request.param)


def test_they_are_the_default_with_protect_and_prove_most_spam(guard):
    assert guard.detector.proof().changes == ("insertion", "characters")
    assert np.mean(guard.certify(SPAM)) > 0.9


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(SPAM), st.randoms(use_true_random=True), st.lists(st.text(max_size=6)))
def test_no_allowed_change_lowers_the_score_below_its_bound(guard, text, rng, junk):
    def changed(word):
        letters = (rng.choice([each, rng.choice(FORMS.get(each, [each]))]) for each in word)
        return "".join(each + rng.choice(["", "", rng.choice(FORMS[""])]) for each in letters)

    words = [rng.choice([word, changed(word)]) for word in text.split()]
    for added in rng.choices([*ADDED, *junk, *HAM * 3], k=rng.randrange(80)):
        words.insert(rng.randint(0, len(words)), added)
    attacked = "".join(word + rng.choice(" \t\n\x0b\x85\u2009") for word in words)
    (verdict,) = guard([attacked])
    assert (
        verdict.label == "spam"
        or verdict.score >= guard.detector.proof().least_scores([text]).min()
    )
    assert verdict.label == "spam" or verdict.flagged or not guard.certify([text])[0]


@pytest.mark.parametrize(
    "attack",
    [
        Invisible(*Invisible.styles.keys() - {"reversed"}),
        Styled(*Styled.styles.keys() - {"superscript"}),
        Homoglyph("accents", "marks", "stacked"),
    ],
)
def test_the_skeleton_undoes_what_the_attacks_write(attack):
    rng, text = np.random.default_rng(0), "the quick brown fox jumps over a lazy dog"
    for style in sorted(attack.chosen):
        assert SKELETON.words(type(attack)(style).apply(text, rng)) == text.split(), style


def test_the_usual_look_alikes_and_no_ascii_are_in_it():
    assert SKELETON("аеорсухі АВЕІКМНОРСТХ οΑΒΕΙ") == "aeopcyxi ABEIKMHOPCTX oABEI"
    assert not any(each.isascii() and each.isprintable() for each in SKELETON.table)


def test_a_run_checks_only_changes_that_the_skeleton_covers(guard):
    proof = guard.detector.proof()
    assert is_covered("free cash", "so 𝐟𝐫\u200bee ca\u0301sh", proof)
    assert not is_covered("free cash", "fre cash", proof)
    for character in map(chr, range(128, 0x20000)):
        plain = unicodedata.normalize("NFKC", character)
        if len(plain) == 1 and plain.isascii() and not character.isspace():
            assert SKELETON.words(f"a{character}") == SKELETON.words(f"a{plain}"), hex(
                ord(character)
            )


@pytest.mark.parametrize("changes", [["characters"], ["wordnet", "characters", "insertion"]])
def test_characters_combine_with_the_other_changes(changes):
    guard = calibrated(detector="certified", certify=changes, lexicons=["wordnet"])
    rng = np.random.default_rng(0)
    styled = [Styled("bold").apply(text, rng) for text in SPAM]
    proved = [
        text for text, is_proved in zip(styled, guard.certify(SPAM), strict=True) if is_proved
    ]
    assert len(proved) > 10 and all(each.flagged for each in guard(proved))
