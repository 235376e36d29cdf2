"""The worst case really is the worst. Weights are random, so that every missed swap shows."""

import json
import random
from itertools import pairwise, product

import numpy as np
import pytest

from treated.data import lexicons
from treated.detectors.combined.certified import reference as word_pairs
from treated.detectors.combined.certified.changes import (
    STOP_WORDS,
    Choices,
    SwapGraph,
    split_words,
    synonyms,
)
from treated.detectors.combined.certified.reference import Pairs, Reference, in_units
from treated.detectors.combined.keywords import Skeleton

NEIGHBOURS = {
    "good": ["decent", "u.s", "fine"],
    "street": ["straße", "road"],
    "king": ["monarch", "king's", "well-known"],
    "very": ["extremely"],
    "zorp": ["great"],
}
GENETIC_NEIGHBOURS = {"good": ["buena"], "the": ["du"], "bad": ["not"]}
TEXTS = [
    "'The Lion King', I think, is a GOOD film... really GOOD!",
    "An I.T.C. show: It's well-known; the Mister's geese weren't dying.<br /><br />A Doctor",
    "don’t “love” `good films × 2, --best-- *worse* @king_ a_b o'clock İs ΟΔΟΣ",
    "STREET Street zorp junior vicinity 'tween dreadfullest 10 1/2 good_for_you café",
]
# Few of the texts' own words are here, so most of them reach the vocabulary from outside it.
COMMON = split_words(
    "the good film mr dr jr hood goose strasse bad dreadful great iodine love ten inch He in"
)


@pytest.fixture(scope="module", autouse=True)
def neighbour_tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables") / "synonyms"
    folder.mkdir()
    (folder / "counterfitted_top8_full_vocab.json").write_text(json.dumps(NEIGHBOURS))
    (folder / "counterfitted_neighbors.json").write_text(json.dumps(GENETIC_NEIGHBOURS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TREATED_DATA", str(folder.parent))
        yield


def random_reference(changes, common=COMMON, classes=64):
    graph = SwapGraph.build(list(dict.fromkeys(common)), changes)
    return weighted(changes, graph, classes, np.random.default_rng(0))


def weighted(changes, graph, classes, rng):
    """About a third of all pairs get a bonus."""
    weights, count = rng.normal(size=(graph.known, classes)), min(graph.known**2 // 2, 20_000)
    if "insertion" in changes:
        weights, count = -abs(weights), 0
    pairs = Pairs.commonest(*rng.integers(graph.known, size=(2, count)), graph.known, 1, count)
    learnt = in_units(weights), in_units(rng.exponential(size=(len(pairs), classes)))
    return Reference(changes, graph, pairs, *learnt, np.linspace(-1, 1, classes), Skeleton({}))


def real_swaps(changes):
    """Each of the recipes' transformations, with only the words that every stop list spares."""
    from treated.attacks.textattack.recipes import _TEXTFOOLER_STOP_WORDS
    from treated.attacks.textattack.swaps import NeighbourSwap, WordNetSwap

    spared = set() if "stopwords" in changes else STOP_WORDS
    return [
        (WordNetSwap(), spared),
        (NeighbourSwap("counterfitted"), spared & set(_TEXTFOOLER_STOP_WORDS.split())),
        (NeighbourSwap("counterfitted-genetic"), spared),
    ]


def real_choices(word, changes):
    swaps = [swap for swap, spared in real_swaps(changes) if word not in spared]
    unknown = ["qqq"] * ("unknown" in changes and word not in real_swaps(changes)[0][1])
    return {word, *unknown, *(new for swap in swaps for new in swap._get_replacement_words(word))}


def test_the_spared_words_are_on_both_stop_lists(shared_data):
    assert lexicons.stop_words("nltk") & lexicons.stop_words("sklearn") >= STOP_WORDS


def test_words_are_textattacks():
    from treated.attacks.textattack.lazy_text import words_from_text

    rng = random.Random(0)
    alphabet = "ab Z9_'’-*@.,<>/`×˗İΣßé\u0301\u200b\u00a0\n½𝚏"
    alphabets = [alphabet, alphabet.encode("ascii", "ignore").decode()] * 2500
    for text in TEXTS + ["".join(rng.choices(own, k=12)) for own in alphabets]:
        theirs = [word.lower() for word in words_from_text(text)]
        assert [word.lower() for word in split_words(text)] == theirs


@pytest.mark.parametrize("text", ["The GOOD King',", "I.T. street", "it is good", "very bad", ""])
@pytest.mark.parametrize("wider", [[], ["unknown"], ["unknown", "stopwords"]])
def test_exhaustive_search_finds_the_worst_case(text, wider):
    from treated.attacks.textattack.lazy_text import AttackedText

    changes, original = ["wordnet", "counterfitted", *wider], AttackedText(text)
    reference = random_reference(changes, split_words(text), classes=8)
    choices = [real_choices(word, changes) for word in original.words]
    pattern = original.generate_new_attacked_text(["X"] * len(choices)).text.replace("X", "{}")
    found = reference.support([pattern.format(*words) for words in product(*choices)]).max(0)
    (worst,) = reference.worst_support([text])
    # The proof also allows a stop word that is swapped in to have any case.
    assert (found <= worst).all() and (found == worst).mean() >= 0.5


@pytest.mark.parametrize("seed", range(30))
def test_the_worst_case_with_pairs_is_exact(seed, monkeypatch):
    monkeypatch.setattr(word_pairs, "_TRIES_AT_ONCE", 20)
    rng, words = np.random.default_rng(seed), ["", *"bcdefg", "outside"]
    swaps = [sorted({row % 7, *rng.choice(7, rng.integers(3))}) for row in range(len(words))]
    choices = Choices(np.cumsum([0, *map(len, swaps)]), np.concatenate(swaps))
    reference = weighted(["wordnet"], SwapGraph(words, 7, choices, []), 3, rng)
    texts = [rng.integers(len(words), size=length) for length in (7, 0, 1, 2, 6, 0)]

    def spelt(rows):
        return " ".join(words[row] or "qqq" for row in rows)

    every = [list(map(spelt, product(*(swaps[row] for row in text)))) for text in texts]
    found = [reference.support(each).max(0) for each in every]
    assert np.array_equal(reference.worst_support(list(map(spelt, texts))), found)


def test_support_is_its_formula_whatever_else_is_in_the_batch():
    reference = random_reference(["wordnet"], split_words(" ".join(TEXTS))[:12], classes=2)
    rows = {word: row for row, word in enumerate(reference.graph.words[: reference.graph.known])}
    bonuses = dict(zip(zip(*reference.pairs.members, strict=True), reference.bonuses, strict=True))
    found = [rows.get(word, 0) for word in split_words(TEXTS[0])]
    earned = [bonuses[pair] for pair in pairwise(found) if pair in bonuses]
    total = (reference.weights[found].sum(0) + sum(earned)) / 2**12
    batch = ["", "good " * 30_000, TEXTS[0], "!", TEXTS[0]]
    assert earned and np.allclose(
        reference.support(batch)[[2, 4]], total / len(found) ** 0.5 + reference.bias
    )
    assert reference.support([]).shape == reference.worst_support([]).shape == (0, 2)


@pytest.mark.parametrize("common", [COMMON, split_words(" ".join(TEXTS))], ids=["rare", "known"])
@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("wider", [[], ["stopwords"]])
def test_no_run_of_real_swaps_beats_the_worst_case(text, common, wider):
    from treated.attacks.textattack.lazy_text import attacked_text
    from treated.attacks.textattack.recipes import RepeatModification, StopwordModification

    changes = ["wordnet", "counterfitted", *wider]
    reference, rng = random_reference(changes, common), random.Random(0)
    rules = {s: [RepeatModification(), StopwordModification(own)] for s, own in real_swaps(changes)}
    worst, current, steps = reference.worst_support([text]), attacked_text(text), 0
    while changed := [each for swap in rules for each in swap(current, rules[swap])]:
        assert (reference.support([each.text for each in changed]) <= worst).all()
        current, steps = rng.choice(changed), steps + 1
    assert steps >= 3
    for word in attacked_text(text).words:  # alone, so that no other word's slack can hide it
        offered = list(real_choices(word, changes))
        assert (reference.support(offered) <= reference.worst_support([word])).all(), word


def test_every_word_that_wordnet_leads_into_the_vocabulary_is_covered():
    reference, wordnet = random_reference(["wordnet"]), lexicons.wordnet()
    rng = random.Random(0)
    near = sorted(
        {other for word in reference.graph.vocabulary for other in synonyms(word, ["wordnet"])}
    )
    lemmas = near + rng.sample(sorted(wordnet.all_lemma_names()), 1000)
    forms = [
        lemma.removesuffix(base) + ending
        for lemma in lemmas
        for ending, base in [("", ""), *wordnet.endings()]
        if lemma.endswith(base)
    ]
    entering = 0
    for word in {*forms, *(form for form, _ in wordnet.irregular_forms())}:
        offered = [new for new in lexicons.wordnet_synonyms(word) if len(split_words(new)) == 1]
        if offered and split_words(word) == [word] and word not in STOP_WORDS:
            assert (reference.support(offered) <= reference.worst_support([word])).all(), word
            entering += any(new in reference.graph.vocabulary for new in offered)
    assert entering > 500


@pytest.mark.parametrize("changes", [["insertion"], ["wordnet", "insertion"]])
def test_no_insertion_beats_the_worst_case(changes):
    reference, rng = random_reference(changes), random.Random(0)
    fillers = [*COMMON, "", "qqq", "(a)", "'s", "-", "电影", "GOOD", "21"]
    for text in TEXTS:
        padded = [
            " ".join(f"{rng.choice(fillers)} {chunk}" for chunk in [*text.split(), ""])
            for _ in range(50)
        ]
        assert (reference.support(padded) <= reference.worst_support([text])).all()


def test_a_word_counts_once_against_insertion_unless_swaps_could_repeat_it():
    alone = random_reference(["insertion"], ["call", "the", "000"])
    first, again, shorter = alone.support(["call the 123", "CALL THE 987 call 123", "call the 12"])
    assert (first == again).all() and (first != shorter).any()
    swapping = random_reference(["wordnet", "insertion"], ["film", "movie"])
    assert (swapping.support(["film film"]) <= swapping.worst_support(["film movie"])).all()


def test_words_beside_han_characters_get_no_proof_against_swaps():
    mixed, chinese = "这部电影 isn't good", "这部电影很好。"
    worst = random_reference(["wordnet"]).worst_support([mixed, chinese])
    assert np.isinf(worst[0]).all() and np.isfinite(worst[1]).all()
    assert np.isfinite(random_reference(["insertion"]).worst_support([mixed])).all()
