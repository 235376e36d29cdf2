import random

from treated.text import Edit, apply_edits, token_columns, tokens, words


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


def test_edits_are_given_in_the_original_positions():
    assert (
        apply_edits("a good film", [Edit(2, 6, "so-so"), Edit(7, 11, "movie")]) == "a so-so movie"
    )
