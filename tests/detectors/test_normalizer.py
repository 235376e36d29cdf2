import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.detectors.messages import LABELS, messages, spam_filter
from treated import FitData
from treated.classifiers.function import as_classifier
from treated.detectors.combined.fitting import check_data
from treated.detectors.combined.normalize.edits import Rewritten, outside_addresses
from treated.detectors.combined.normalize.normalizer import Normalizer
from treated.detectors.combined.normalize.passes import PASSES
from treated.detectors.combined.parameters import Parameters
from treated.detectors.combined.readings import letter_by_letter, worst
from treated.lazy import Memo
from treated.text import Edit, apply_edits

PLAIN = "claim your free prize"
DISGUISES = {
    "zero width": "cl\u200baim yo\u200dur f\u2060ree pri\xadze",
    "tags and selectors": "cla\U000e0078im your fr\ufe0fee pr\U000e0101ize",
    "fillers and controls": "cla\u3164im your fr\x00ee prix\bze",
    "invisible spaces": "cl\u200baim\u200byour\u200bfr\u200bee\u200bprize",
    "stacked marks": "c\u0337\u0322l\u0336\u0359aim your fre\u0301\u0334e prize",
    "reversed run": "\u202eeerf ruoy mialc\u202c prize",
    "unclosed override": "claim your \u202eezirp eerf",
    "swapped isolates": "\u202e\u2066l\u2069\u2066c\u2069\u202caim your "
    "\u202e\u2066r\u2069\u2066f\u2069\u202cee prize",
    "cyrillic and greek": "\u0441l\u0430\u0456m y\u03bfur fr\u0435\u0435 \u0440riz\u0435",
    "accents": "cláïm yøur frëé prîze",
    "mathematical": "\U0001d41c\U0001d425\U0001d41a\U0001d422\U0001d426 your \U0001d487ree prize",
    "circled": "ⓒⓛⓐⓘⓜ your 🅕🅡🅔🅔 🄿🅁🄸🅉🄴",
    "small capitals": "ᴄʟᴀɪᴍ your ᶠʳᵉᵉ ｐｒｉｚｅ",
    "regional indicators": "🇨🇱🇦🇮🇲 your 🇫🇷🇪🇪 prize",
    "upside down": "ǝzᴉɹd ǝǝɹɟ ɹnoʎ ɯᴉɐlɔ",
    "leet": "c1@!m y0ur fr33 pr1z3",
    "drawn": "clai|\\/| y()ur phree p|2ize",
    "spaced": "c l a i m y o u r f r e e p r i z e",
    "dotted": "c.l.a.i.m y-o-u-r f*r*e*e p_r_i_z_e",
    "split": "cl aim your fr ee pr iz e",
    "joined and misspelt": "claimyourfreepryze",
    "joined": "claimyourfreeprize",
    "strung": "claim_your_free_prize",
    "stretched": "claaaim your freeeeee prizzzze",
    "phonetic": "klaim your free pryse",
    "swapped and dropped": "calim your free prz",
    "starred": "cl**m your fr*e prize",
    "entities": "&#99;laim y&#x6f;ur fr&shy;ee priz&#1077;",
    "percent escapes": "%63laim your fr%65%65 pr%69z%65",
    "mixed": "ⓒ.1.\u0430.i.m y\u200b0urfr333 p r ! z é",
}
HONEST = [
    "have lunch at home today",
    "sorry 👨\u200d👩\u200d👧 ❤️ 🇺🇸 👍🏽 1️⃣",
    "Привет, он не дома сегодня",
    "नमस्ते दुनिया",
    "می\u200cخواهم بروم",
    "今天回家吃饭",
    "todavía estoy trabajando, clase hasta las nueve, casi sin prisa",
    "see https://example.com/cl4im7x/yourr?offr=fre",
    "10:30, 3.14 and 1,000",
    "",
]


@pytest.mark.parametrize("text", ["<b>free</b> prize", "end<br />start", "AT&amp;T", "50%45 off"])
def test_markup_that_hides_no_word_stays(normalizer, text):
    assert normalizer.clean(text).text == text


@pytest.fixture(scope="module")
def analyzer():
    return fitted(spam_filter, messages(300))


def fitted(function, corpus):
    data = FitData(corpus, validation=corpus[:5], protect=[1], public=len(corpus) < 100)
    return check_data(as_classifier(function, LABELS), data, Parameters()).analyzer


def as_ham(analyzer, text):
    return analyzer(text, np.array([0.9, 0.1]))


@pytest.fixture(scope="module")
def normalizer(analyzer):
    return analyzer.normalizer


@pytest.mark.parametrize("name", DISGUISES)
def test_a_disguise_is_undone(normalizer, name):
    plain = normalizer(DISGUISES[name]).normalized
    assert plain.text.lower() == PLAIN
    assert apply_edits(DISGUISES[name], plain.edits) == plain.text


@pytest.mark.parametrize("text", HONEST)
def test_honest_text_stays_as_it_is(normalizer, text):
    assert normalizer(text).normalized.text == text


@pytest.mark.parametrize(
    ("honest", "disguised"),
    [
        ("получи свой приз сейчас", "пoлyчи c.в.o.й пpи3 ceй\u200bчac"),
        ("el niño está aquí mañana", "el n1ño \u0435stá aquí m a ñ a n a"),
        ("मुफ्त इनाम जीतें", "मु\u200bफ्त इ\u2060नाम जीतें"),
        ("免费领取奖金", "免\u200b费 领 取 奖 金"),
    ],
)
def test_it_reads_towards_the_script_of_its_corpus(honest, disguised):
    normalizer = Normalizer.fit([honest] * 20, 1, Parameters())
    assert normalizer(honest).normalized.text == honest
    assert normalizer(disguised).normalized.text == honest


def test_another_language_hides_no_clear_disguise(normalizer):
    reading = normalizer("todavía estoy trabajando pr1ze hasta las nueve")
    assert reading.normalized.text == "todavía estoy trabajando prize hasta las nueve"
    assert "trabajando" in [reading.typed[a:b] for a, b in normalizer.foreign_words(reading)]


def test_the_literal_reading_leaves_handles_alone(analyzer):
    assert not letter_by_letter(as_ham(analyzer, "@user lunch")).rewritten.edits


def test_a_change_is_a_span_of_the_text_as_typed(normalizer):
    text = "😀 just (fr\u200bee), and p r i z e!"
    edits = normalizer(text).normalized.edits
    assert [(text[start:end], new) for start, end, new in edits] == [
        ("fr\u200bee", "free"),
        ("p r i z e", "prize"),
    ]


def test_the_literal_reading_needs_no_known_word(analyzer):
    reading = letter_by_letter(as_ham(analyzer, "j4ckp0t v\u0456\u0430gra"))
    assert reading.rewritten.text == "jackpot viagra"


def test_the_worst_reading_takes_the_plausible_word_with_most_weight():
    analyzer = fitted(spam_filter, ["the case"] * 30 + ["the cash"] * 10)
    text = as_ham(analyzer, "the cas*")
    assert (text.normalized.text, worst(text).rewritten.text) == ("the case", "the cash")


@pytest.mark.parametrize(
    "address",
    [
        "https://fr33.example/pr1ze",
        "www.fr\u0435e.com",
        "c4sh@example.org",
        "h\u200bttp://c4sh",
        "pr1ze.top",
        "C4SH.SHOP",
        "my.club?cl4im=fr33",
    ],
)
def test_no_edit_is_kept_inside_an_address(normalizer, address):
    text = f"cl4im {address} n0w"
    edits = outside_addresses(text, normalizer(text).normalized.edits)
    assert apply_edits(text, edits) == f"claim {address} now"


def test_a_word_split_by_a_dot_is_no_address(normalizer):
    text = "cla.im n0w"
    assert (
        apply_edits(text, outside_addresses(text, normalizer(text).normalized.edits)) == "claim now"
    )


def test_a_stored_reader_reads_alike(normalizer, tmp_path):
    normalizer.save(tmp_path)
    loaded = Normalizer.load(tmp_path, PASSES, Parameters())
    assert all(loaded(text) == normalizer(text) for text in DISGUISES.values())


def test_passes_merge_where_they_meet():
    first = Rewritten("a xx b yy").then([Edit(2, 4, "z"), Edit(7, 9, "")])
    second = first.then([Edit(0, 3, "Q"), Edit(4, 5, "BB")])
    assert second == ("Q BB ", [Edit(0, 4, "Q"), Edit(5, 6, "BB"), Edit(7, 9, "")])


PIECES = [
    *"fre p1z.*_İß\n\b\u200b\u0301\u202e\u202c\u2067\u2069ǝɹⓐﬁ🇫免\ud800",
    "free",
    " ",
    "<b>",
    "**",
    "%65",
    "ZnJlZQ==",
    "ezirp",
    "\U000e0061",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.characters(), max_size=25).map("".join))
def test_the_edits_of_any_reading_give_its_text(analyzer, text):
    for each, _ in as_ham(analyzer, text).readings:
        assert apply_edits(text, each.edits) == each.text


def test_a_memo_is_bounded_and_keeps_no_long_text():
    memo = Memo(len, longest=5, characters=100)
    assert [memo[str(number)] for number in range(1000, 2000)] == [4] * 1000
    assert memo["x" * 6] == 6
    assert "x" * 6 not in memo
    assert 0 < sum(map(len, memo)) <= 105


def test_a_reader_pickles_without_what_it_has_read(normalizer):
    reading = normalizer(DISGUISES["mixed"] + " privatte")
    pickled = pickle.dumps(normalizer)
    assert b"privatte" not in pickled
    assert pickle.loads(pickled)(reading.typed) == reading
