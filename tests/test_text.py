import random
import re

from treated.classifiers.tables import SplitText
from treated.models.vocabulary import Vocabulary
from treated.text import Edit, apply_edits, end_of_tokens, token_columns, tokens, words


def test_words():
    text = "It's GREAT, isn't it?<br /><br />Well-made [UNK] café"
    assert " ".join(words(text)) == "it 's great , isn't it ? well - made [unk] café"


def test_spans_and_chunks_agree_with_the_words():
    rng = random.Random(0)
    pieces = ["a", "İ", "'t", "'s", "<br", "/>", " ", "\n", "\u00a0", "_", "😀", "[UNK]", "."]
    for _ in range(500):
        text = "".join(rng.choices(pieces, k=12))
        assert [text[t.start : t.end].lower() for t in tokens(text)] == words(text)
        assert list(zip(*token_columns(text), strict=True)) == list(tokens(text))
        assert [word for chunk in text.split() for word in words(chunk)] == words(text)


def test_the_quick_paths_give_the_tokens_of_one_plain_pattern():
    plain = re.compile(r"<br\b/?>?|/>|(\[unk\]|[^\W_]+(?:'t\b)?|'(?:s|re|ve|ll|d|m)\b|\S)", re.I)
    rng = random.Random(0)
    pieces = ["a", "B7", "'T", "'s", "'", "<br", "<BR", "/", ">", " ", " ", "\x1c", "_", "[Unk]"]
    for other in ["", "", "İ", "\u00a0", "\ud800"] * 600:
        text = "".join(rng.choices([*pieces, other], k=10))
        expected = [(m[1].lower(), *m.span()) for m in plain.finditer(text) if m[1]]
        assert list(tokens(text)) == expected
        count = rng.randint(1, 10)
        end = expected[count - 1][2] if len(expected) > count else len(text)
        assert end_of_tokens(text, count) == end


PLAIN = "It wasn't \"good\", it's 'fine'"
TYPOGRAPHIC = "It wasn\u2019t \u201cgood\u201d, it\u02bcs \u2018fine\u2019"


def test_typographic_quotes_are_plain_ones_at_the_same_spans():
    assert words(TYPOGRAPHIC) == words(PLAIN)
    assert list(tokens(TYPOGRAPHIC)) == list(tokens(PLAIN))
    assert token_columns(TYPOGRAPHIC) == token_columns(PLAIN)


def test_a_vocabulary_that_holds_typographic_quotes_goes_on_reading_them():
    old = Vocabulary(["<pad>", "[unk]", "wasn", "\u2019", "t"], max_length=2)
    new = Vocabulary(["<pad>", "[unk]", "wasn't"], max_length=2)
    text = "wasn\u2019t it so"
    assert (old.encode([text]), old.read_length(text)) == ([[2, 3]], 5)
    assert (new.encode([text]), new.read_length(text)) == ([[2, 1]], 9)
    assert (old.spans(text), new.spans(text)) == ([(0, 4), (4, 5)], [(0, 6), (7, 9)])


def test_an_edit_to_an_apostrophe_is_spliced_exactly():
    vocabulary = Vocabulary(["<pad>", "[unk]", *dict.fromkeys(words(PLAIN))], max_length=50)
    split = SplitText(TYPOGRAPHIC, vocabulary)
    for start in range(len(TYPOGRAPHIC)):
        for edit in (Edit(start, start + 1, new) for new in ("", " ", "\u2019")):
            ((first, stop, new),) = split.splices([edit])
            spliced = [*split.ids[:first], *new, *split.ids[stop:]]
            assert [spliced] == vocabulary.encode([edit.apply(TYPOGRAPHIC)])


def test_edits_are_given_in_the_original_positions():
    assert (
        apply_edits("a good film", [Edit(2, 6, "so-so"), Edit(7, 11, "movie")]) == "a so-so movie"
    )
