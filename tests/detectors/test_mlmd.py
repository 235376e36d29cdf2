import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer, DistilBertConfig, pipeline

from tests.detectors.toys import Sentiment, sentiment
from tests.guard.store_version import toy_masked_model, toy_reviews
from treated import FitData, Guard, UserError
from treated.detectors.baselines import mlmd
from treated.detectors.baselines.mlmd import Mlmd
from treated.detectors.unmasking import Unmasker


class Fills:
    """Offers the same words for every gap, and remembers the gaps."""

    def __init__(self, *words):
        self.words, self.gaps = words, []

    def __call__(self, gaps, count):
        self.gaps += gaps
        return [self.words[:count] for _ in gaps]


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    return toy_masked_model(toy_reviews(50), tmp_path_factory.mktemp("mlmd") / "tiny")


@pytest.fixture(scope="module")
def distilbert(roberta, tmp_path_factory):
    """Its layers are not BERT's, so only its head is narrowed to the mask."""
    folder = tmp_path_factory.mktemp("distilbert")
    torch.manual_seed(0)
    sizes = {"n_layers": 1, "n_heads": 1, "dim": 8, "hidden_dim": 8, "initializer_range": 0.3}
    AutoModelForMaskedLM.from_config(DistilBertConfig(400, **sizes)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(roberta).save_pretrained(folder)
    return str(folder)


def test_the_score_is_the_share_of_rewritings_with_another_label():
    detector = Mlmd(Sentiment(), Fills("bad", "fine", "awful"))
    # "bad" outweighs nothing but in place of "great", and "awful" ties with it elsewhere.
    assert detector.score(["a great film", "great great great", ""]) == pytest.approx([2 / 9, 0, 0])
    assert detector.unmasker.gaps[:2] == [("", " great film"), ("a ", " film")]


def test_a_long_text_is_masked_where_its_label_rests_and_read_in_windows():
    detector = Mlmd(Sentiment(), Fills("bad", "bad", "bad"))
    text = " ".join(f"w{n}" for n in range(300)).replace("w200", "great")
    assert detector.score([text]) == pytest.approx([1 / mlmd.MASKED_WORDS])
    before, after = detector.unmasker.gaps[0]
    assert (before.split()[0], after.split()[-1]) == ("w188", "w212")
    assert len(detector.unmasker.gaps) == mlmd.MASKED_WORDS


@pytest.mark.parametrize("model", ["roberta", "distilbert"])
def test_unmasking_equals_the_whole_models(model, request):
    source = request.getfixturevalue(model)
    words = toy_reviews(1)[0].split()
    gaps = [
        ("".join(f"{word} " for word in words[:at]), "".join(f" {w}" for w in words[at + 1 :]))
        for at in range(len(words))
    ]
    whole = pipeline("fill-mask", source, top_k=3, device="cpu")
    decode = whole.tokenizer.decode
    expected = [
        [decode(fill["token"], True).strip() for fill in whole(f"{before.rstrip()}<mask>{after}")]
        for before, after in gaps
    ]
    assert Unmasker.open(source, "cpu")(gaps, 3) == expected
    assert len({tuple(own) for own in expected}) > 1


def test_a_mask_token_in_the_text_is_not_taken_for_the_gap(roberta):
    unmasker = Unmasker.open(roberta, "cpu")
    ids, place = unmasker._encode("<mask> the " * 99, " film" * 99)
    assert ids[place] == unmasker._tokenizer.token_to_id("<mask>")
    assert place == len(ids) // 2


@pytest.mark.parametrize(
    ("fills", "variant"),
    [
        (("bad", "bad", "bad"), "unmasked by other"),
        (("", "awful", "awful"), "unmasked by other, tuned to k = 1"),
    ],
)
def test_tuning_leaves_the_authors_form_only_for_a_better_one(monkeypatch, fills, variant):
    monkeypatch.setattr(Unmasker, "open", lambda source, device: Fills(*fills))
    original = "great great" if fills[0] else "fine fine"
    data = FitData(attacked=[(original, "great bad")], proofreader="some/other")
    assert Mlmd.fit(Sentiment(), data).variant.endswith(variant)


def test_trees_take_over_where_no_label_changes(monkeypatch):
    monkeypatch.setattr(Unmasker, "open", lambda source, device: Fills("good", "good", "good"))
    attacked = [(f"great great film{n}", f"fine film{n}") for n in range(10)]
    detector = Mlmd.fit(Sentiment(), FitData(attacked=attacked))
    assert detector.variant == "bounded on texts of over 64 words, tuned to 29 trees"
    assert np.sign(detector.score(attacked[0])).tolist() == [-1, 1]


def test_it_guards_a_plain_function_without_attacks(roberta, tmp_path):
    texts = toy_reviews(20)
    guard = Guard.calibrate(sentiment, texts, detector="mlmd", proofreader=roberta)
    guard.save(tmp_path / "guard")
    assert Guard.load(tmp_path / "guard", sentiment)(texts) == guard(texts)


def test_a_model_without_a_masked_head_is_refused(random_roberta):
    with pytest.raises(UserError, match="cannot unmask words"):
        Mlmd.fit(Sentiment(), FitData(proofreader=str(random_roberta)))
