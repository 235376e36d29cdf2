import csv
import random
from collections import Counter
from itertools import combinations

import pytest

from treated.data.datasets import load_splits
from treated.data.examples import Example
from treated.data.labels import match_labels, parse_label
from treated.data.splits import sample
from treated.errors import UserError
from treated.pipeline.config import load_config

TICKETS = [(f"ticket {n}", ["Billing", "Bug", "Bug", "Sales"][n % 4]) for n in range(1000)]


@pytest.fixture
def load(tmp_path):
    def save(name, rows, header):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return str(tmp_path / name)

    def load(train=TICKETS, test=None, seed=0, header=("text", "label"), **options):
        train = train and save("tickets.csv", train, header)
        test = test and save("test.csv", test, header)
        return load_splits(name=None, train=train, test=test, seed=seed, **options)

    return load


def parts(splits):
    return splits.train, splits.validation, splits.calibration, splits.test


def sizes(splits):
    return [len(part) for part in parts(splits)]


def texts(splits):
    return [[example.text for example in part] for part in parts(splits)]


def assert_disjoint(splits):
    for one, other in combinations(parts(splits), 2):
        assert not {e.id for e in one} & {e.id for e in other}
        assert not {e.text.strip().lower() for e in one} & {e.text.strip().lower() for e in other}


def test_a_sample_is_seeded_stratified_and_a_prefix_of_a_larger_one():
    examples = [Example(str(n), f"text {n}", int(n >= 300)) for n in range(400)]  # sorted by label
    whole = sample(examples, 1000, seed=3)
    assert sorted(whole, key=examples.index) == examples
    for size in (4, 20, 100):
        assert sample(examples, size, seed=3) == whole[:size]
        assert Counter(e.label for e in whole[:size]) == {0: size * 3 // 4, 1: size // 4}
    assert set(sample(examples, 20, seed=4)) != set(whole[:20])


def test_one_file_is_split_four_ways(load):
    splits = load()
    assert (splits.name, splits.labels, splits.notes) == (
        "tickets",
        ("Billing", "Bug", "Sales"),
        (),
    )
    assert sizes(splits) == [600, 100, 100, 200]
    assert_disjoint(splits)
    for part in parts(splits):
        assert abs(sum(e.label == 1 for e in part) - len(part) / 2) <= 2
        assert all((e.text, splits.labels[e.label]) == TICKETS[int(e.id) - 1] for e in part)


def test_splits_follow_the_seed_and_not_the_order_of_rows(load):
    assert texts(load(random.Random(0).sample(TICKETS, len(TICKETS)))) == texts(load())
    assert set(texts(load(seed=1))[3]) != set(texts(load())[3])


def test_each_size_changes_its_own_part(load):
    train, validation, calibration, test = parts(load())
    limited = load(limit=40)
    assert parts(limited)[1:] == (validation, calibration, test)
    assert len(limited.train) == 40 and set(limited.train) < set(train)
    assert parts(load(test_size=30)) == (train, validation, calibration, test[:30])
    resized = load(validation_size=7, calibration_size=300)
    assert sizes(resized) == [493, 7, 300, 200] and resized.test == test


@pytest.mark.parametrize(("count", "expected"), [(8, [5, 1, 1, 1]), (50, [25, 5, 10, 10])])
def test_small_files(load, count, expected):
    splits = load(TICKETS[:count])
    assert sizes(splits) == expected
    assert {e.label for e in splits.train} == {0, 1, 2}


def test_a_class_of_one_row_stays_in_training_and_is_pointed_out(load):
    for seed in range(10):
        splits = load([*TICKETS[:30], ("odd", "Biling")], seed=seed, calibration_size=18)
        assert "odd" in texts(splits)[0]
    assert "labels that only one row has, perhaps misspelt: 'Biling'" in splits.notes[0]


def test_repeated_texts_never_cross_parts(load):
    splits = load(TICKETS + [(f" {text.upper()}", label) for text, label in TICKETS])
    assert_disjoint(splits)
    assert sizes(splits) == [1200, 100, 100, 200]
    assert splits.notes == ("Training rows left out because they repeat a held-out text: 400.",)


def test_a_test_file_is_kept_whole_and_overlap_is_reported(load):
    splits = load(TICKETS[:900], TICKETS[890:])
    assert_disjoint(splits)
    assert sizes(splits) == [701, 89, 100, 110]
    assert "also in the test set: 10." in splits.notes[0]


def test_oddities_are_reported(load):
    rows = [
        *TICKETS,
        ("", "Bug"),
        ("ticket 0", "bug "),
        ("more", "Ｂｕｇ."),
        ("x", "7"),
        ("y", "7"),
    ]
    splits = load([("same", *row) for row in rows], header=("id", "text", "label"))
    assert splits.labels == (7, "Billing", "Bug", "Sales")
    for note in [
        "same class: 'bug', 'Ｂｕｇ.'",
        "ids are not unique",
        "empty text: 1002",
        "some labels are numbers",
        "under another label: 1",
    ]:
        assert note in " ".join(splits.notes)
    assert_disjoint(splits)


def test_numbered_classes_are_in_numeric_order(load):
    splits = load([(f"t{n}", ["10", "2.0", "-1", "2"][n % 4]) for n in range(40)])
    assert splits.labels == (-1, 2, 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": [(f"t{n}", "Bug") for n in range(50)]}, "two classes are needed"),
        ({"train": TICKETS[:4]}, "has 1 distinct texts to spare"),
        ({"calibration_size": 900}, "lower data.calibration_size"),
        ({"test": [("a", "Refund")]}, "data.test has labels that data.train lacks: 'Refund'"),
        ({"test": TICKETS}, "test set"),
        ({"train": None, "test": TICKETS}, "data.test needs data.train"),
        ({"train": None}, "There is no data"),
        ({"limit": 2}, "leaves no training text for"),
        ({"test_size": 0}, "data.test_size must be at least 1"),
        ({"labels": ["LABEL_0", "LABEL_1", "LABEL_2"]}, "labels that the classifier lacks"),
        ({"labels": [0, 1, 2]}, "in its own order, with model.labels"),
    ],
)
def test_refusals(load, options, message):
    with pytest.raises(UserError, match=message):
        load(**options)


def test_a_ready_made_classifier_needs_one_file_and_lends_its_labels(load):
    own = ("SALES", "other", "BUG", "BILLING")
    splits = load(None, TICKETS, labels=own)
    assert splits.labels == own and sizes(splits) == [600, 100, 100, 200]
    assert all(own[e.label] == TICKETS[int(e.id) - 1][1].upper() for e in splits.test)


@pytest.mark.parametrize(
    ("found", "known", "ordered", "indices"),
    [
        (["negative", "positive"], ["POSITIVE", "neutral", "NEGATIVE"], False, [2, 0]),
        ([0, 2], ["a", "b", "c"], False, [0, 2]),
        ([1, 2], ["2", "1", "0"], False, [1, 0]),  # a name outranks an index
        (["negative", "positive"], ["LABEL_0", "LABEL_1"], True, [0, 1]),
        (["negative", "positive"], [0, 1], True, [0, 1]),
        (["negative", "positive"], ["POS", "NEU", "NEG"], True, [2, 0]),
        (["negative", "positive"], ["LABEL_0", "LABEL_1"], False, None),
        (["negative", "positive"], ["LABEL_0", "LABEL_1", "LABEL_2"], True, None),
        (["negative", "positive"], ["ham", "spam"], True, None),
        ([1, 2], ["a", "b"], False, None),
        ([-1, 1], ["a", "b"], False, None),
    ],
)
def test_matching_labels(found, known, ordered, indices):
    if indices is None:
        with pytest.raises(UserError, match=r"a\.csv has labels that the classifier lacks"):
            match_labels(found, known, source="a.csv", ordered=ordered)
    else:
        assert match_labels(found, known, source="a.csv", ordered=ordered) == indices


def test_labels_as_written():
    numbers = {" 1 ": 1, "1.0": 1, "1,00": 1, "+1": 1, "−1": -1, "１": 1, "1.00E+01": 10}
    names = {"007": "007", "1.5": "1.5", "1,000": "1,000", " a\xa0 b": "a b", "e\u0301": "é"}
    assert {written: parse_label(written) for written in numbers | names} == numbers | names


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(UserError, match="choose imdb, sst2, imdb-demo"):
        load_splits(name="imbd", seed=0)


def test_the_demo_reviews():
    splits = load_splits(name="imdb-demo", seed=0, labels=["LABEL_0", "LABEL_1"])
    assert sizes(splits)[1:] == [1500, 1500, 2500]
    assert 19_400 < len(splits.train) <= 19_500
    assert "'negative' as 'LABEL_0', 'positive' as 'LABEL_1'" in splits.notes[0]
    assert_disjoint(splits)


def test_imdb(shared_data):
    splits = load_splits(name="imdb", seed=0)
    assert sizes(splits) == [21_868, 1500, 2500, 19_964]
    assert all(e.id.startswith("train-") for e in splits.validation)
    assert all(e.id.startswith("test-") for e in splits.calibration)
    assert "2,500 texts of the official test set" in splits.notes[-1]
    other = load_splits(name="imdb", seed=1, labels=["NEG", "POS"])
    assert {e.id for e in other.test} == {e.id for e in splits.test}
    assert {e.id for e in other.calibration} != {e.id for e in splits.calibration}
    assert "also in the test set: 123." in splits.notes[0]
    assert_disjoint(splits)


def test_sst2(shared_data):
    splits = load_splits(name="sst2", seed=0)
    assert sizes(splits) == [67_348, 910, 911, 872]
    assert sum(splits.labels[e.label] == "positive" for e in splits.test) == 444
    assert_disjoint(splits)
    assert sizes(load_splits(name="sst2", seed=0, calibration_size=1500))[1:3] == [321, 1500]
    assert sizes(load_splits(name="sst2", seed=0, validation_size=1500))[1:3] == [1500, 321]


@pytest.mark.parametrize(
    ("name", "labels", "tested"),
    [
        ("ag_news", ("World", "Sports", "Business", "Sci/Tech"), 7600),
        ("sms-spam", ("ham", "spam"), 1031),
        ("offensive", ("not-offensive", "offensive"), 860),
        ("tweets-es", ("negative", "neutral", "positive"), 870),
        ("mail", ("ham", "spam"), 1200),
    ],
)
def test_news_spam_and_tweets(shared_data, name, labels, tested):
    splits = load_splits(name=name, seed=0)
    assert (splits.labels, len(splits.test)) == (labels, tested)
    assert_disjoint(splits)


def test_the_columns_that_were_read_are_kept_for_the_runs_notes(load):
    [note] = load(header=("Body", "Team"), label_column=2).reading
    assert note.endswith(
        "tickets.csv: the text is read from 'Body'; the label is read from 'Team'."
    )


def test_the_demo_config_takes_a_small_file_and_says_when_it_limits_a_large_one(toy_files):
    data = vars(load_config("demo", [f"data.train={toy_files / 'train.csv'}"]).data)
    splits = load_splits(**data, seed=0)
    assert (len(splits.train), splits.notes) == (307, ())
    limited = load_splits(**data | {"limit": 100}, seed=0)
    assert limited.notes == ("data.limit keeps 100 of 307 training texts.",)
