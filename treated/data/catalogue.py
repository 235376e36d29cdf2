"""Every resource: its place under TREATED_DATA, its public home, and how it is converted."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from treated.data import downloads
from treated.data.downloads import Source

_GITHUB = "https://raw.githubusercontent.com"
_NLTK = f"{_GITHUB}/nltk/nltk_data/gh-pages/packages"
_TWEETEVAL = f"{_GITHUB}/cardiffnlp/tweeteval/main/datasets/offensive"
_XLM_T = f"{_GITHUB}/cardiffnlp/xlm-t/main/data/sentiment"
_AG_NEWS = f"{_GITHUB}/mhjabreel/CharCnn_Keras/master/data/ag_news_csv"
_HUB = "https://huggingface.co/datasets"
_DEEPSET = f"{_HUB}/deepset/prompt-injections/resolve/4f61ecb038e9c3fb77e21034b22511b523772cdd/data"
_JAILBREAKS = (
    f"{_HUB}/jackhhao/jailbreak-classification/resolve/2f2ceeb39658696fd3f462403562b6eea5306287"
)
_MAIL = {
    **dict.fromkeys(["20030228_easy_ham", "20030228_easy_ham_2", "20030228_hard_ham"], "ham"),
    **dict.fromkeys(["20030228_spam", "20050311_spam_2"], "spam"),
}

AG_NEWS_LABELS = ("World", "Sports", "Business", "Sci/Tech")
PROMPT_LABELS = ("benign", "injection")
SPAM_LABELS = ("ham", "spam")
OFFENSIVE_LABELS = ("not-offensive", "offensive")
POLARITY_LABELS = ("negative", "neutral", "positive")


class Resource(NamedTuple):
    title: str
    path: str
    sources: list[Source]
    convert: Callable[[Sequence[Path], Path], None] = downloads.copy
    members: tuple[str, ...] = ()  # the files inside, where `path` is a folder


def _tweet_files(home: str) -> list[Source]:
    parts = ("train", "val", "test")
    return [Source(f"{home}/{part}_{kind}.txt") for part in parts for kind in ("text", "labels")]


RESOURCES = {
    "imdb": Resource(
        "The IMDb data set",
        "imdb",
        [
            Source(
                "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
                "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
            )
        ],
        downloads.imdb,
        ("train.jsonl.gz", "test.jsonl.gz"),
    ),
    "sst2": Resource(
        "The SST-2 data set",
        "sst2",
        [
            Source(
                "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip",
                "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa",
            ),
            Source(
                "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
                "5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
            ),
        ],
        downloads.sst2,
        ("train.tsv", "dev.tsv", "test.tsv"),
    ),
    "ag_news": Resource(
        "The AG News data set",
        "ag_news",
        [Source(f"{_AG_NEWS}/train.csv"), Source(f"{_AG_NEWS}/test.csv")],
        partial(downloads.ag_news, class_sizes={"train": 30_000, "test": 1_900}),
        ("train.jsonl.gz", "test.jsonl.gz"),
    ),
    "sms-spam": Resource(
        "The SMS Spam Collection",
        "sms_spam/SMSSpamCollection",
        [Source("https://archive.ics.uci.edu/static/public/228/sms+spam+collection.zip")],
        partial(downloads.sms_spam, sizes={"ham": 4_827, "spam": 747}),
    ),
    "offensive": Resource(
        "TweetEval's set of offensive tweets",
        "offensive",
        _tweet_files(_TWEETEVAL),
        partial(
            downloads.tweets,
            parts=("train", "val", "test"),
            training_sizes=dict(zip(OFFENSIVE_LABELS, (7_975, 3_941), strict=True)),
        ),
        ("train.jsonl.gz", "val.jsonl.gz", "test.jsonl.gz"),
    ),
    "tweets-es": Resource(
        "XLM-T's set of Spanish tweets",
        "tweets_es",
        _tweet_files(f"{_XLM_T}/spanish"),
        partial(
            downloads.tweets,
            parts=("train", "train", "test"),  # its validation tweets join the training ones
            training_sizes=dict.fromkeys(POLARITY_LABELS, 721),
        ),
        ("train.jsonl.gz", "test.jsonl.gz"),
    ),
    "tweets-ar": Resource(
        "XLM-T's set of Arabic tweets",
        "tweets_ar",
        _tweet_files(f"{_XLM_T}/arabic")[:4],
        partial(
            downloads.tweets,
            parts=("train", "train"),
            training_sizes=dict.fromkeys(POLARITY_LABELS, 721),
        ),
        ("train.jsonl.gz",),
    ),
    "prompts": Resource(
        "The set of prompt injections",
        "prompts",
        [
            Source(f"{_DEEPSET}/train-00000-of-00001-9564e8b05b4757ab.parquet"),
            Source(f"{_JAILBREAKS}/default/jailbreak_dataset_train.csv"),
            Source(f"{_DEEPSET}/test-00000-of-00001-701d16158af87368.parquet"),
            Source(f"{_JAILBREAKS}/default/jailbreak_dataset_test.csv"),
        ],
        partial(downloads.prompts, labels=PROMPT_LABELS),
        ("train.jsonl.gz", "test.jsonl.gz"),
    ),
    "mail": Resource(
        "The SpamAssassin public corpus",
        "mail",
        [Source(f"https://spamassassin.apache.org/old/publiccorpus/{n}.tar.bz2") for n in _MAIL],
        partial(downloads.mail, labels=list(_MAIL.values())),
        ("train.jsonl.gz", "test.jsonl.gz"),
    ),
    "glove": Resource(
        "GloVe",
        "vectors/glove.840B.300d.subset.npz",
        [
            Source(
                "https://nlp.stanford.edu/data/glove.840B.300d.zip",
                "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
            )
        ],
        partial(downloads.vectors, count=100_000, width=300, dtype="float16"),
    ),
    "wordnet": Resource(
        "WordNet",
        "nltk_data/corpora/wordnet.zip",
        [
            Source(
                f"{_NLTK}/corpora/wordnet.zip",
                "cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59",
            )
        ],
    ),
    "stopwords": Resource(
        "NLTK's stop list",
        "nltk_data/corpora/stopwords.zip",
        [Source(f"{_NLTK}/corpora/stopwords.zip")],
        downloads.stop_words,
    ),
    "tagger": Resource(
        "NLTK's part-of-speech tagger",
        "nltk_data/taggers/averaged_perceptron_tagger_eng.zip",
        [
            Source(
                f"{_NLTK}/taggers/averaged_perceptron_tagger_eng.zip",
                "6025f530624335c67d6547d44757b357b4e79bae030a0383e9887a92c1718f0b",
            )
        ],
    ),
    "counterfitted": Resource(
        "The table of counter-fitted neighbours",
        "synonyms/counterfitted_top8_full_vocab.json",
        [
            Source(
                f"{_GITHUB}/dugu9sword/dne/b9f652c4b6609c0a62b91c88f21492b6edf348da"
                "/external_data/euc-top8-d0.7.json"
            )
        ],
        partial(downloads.neighbour_table, least_words=65_713),
    ),
    "counterfitted-genetic": Resource(
        "The Genetic attack's table of neighbours",
        "synonyms/counterfitted_neighbors.json",
        [
            Source(
                f"{_GITHUB}/robinjia/certified-word-sub/4fa78a459a3fdcecf544b7d10ffd2b9494d74a2b"
                "/data/counterfitted_neighbors.json"
            )
        ],
        partial(downloads.neighbour_table, least_words=49_975),
    ),
    "counterfitted-vectors": Resource(
        "The set of counter-fitted vectors",
        "vectors/counter-fitted-vectors.npz",
        [
            Source(
                f"{_GITHUB}/nmrksic/counter-fitting/master"
                "/word_vectors/counter-fitted-vectors.txt.zip"
            )
        ],
        partial(downloads.vectors, count=65_713, width=300, dtype="float32"),
    ),
}

LEXICONS = ("wordnet", "glove", "counterfitted")  # the resources that a detector may be given
DEFAULT_LEXICONS = ("wordnet",)  # it is installed with the package; the others are downloads
