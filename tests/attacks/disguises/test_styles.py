"""The rules that keep a disguised message readable, on seeded random texts."""

import re
import subprocess
import sys
import unicodedata
from pathlib import Path
from string import ascii_letters

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng

from treated.attacks.disguises import (
    FAMILIES,
    Disguise,
    Homoglyph,
    Invisible,
    Leet,
    Padding,
    Respell,
    Spacing,
    Styled,
)
from treated.attacks.disguises.harmless import POOL, language_of
from treated.attacks.disguises.style import Message, letters
from treated.attacks.disguises.styled import ALPHABETS
from treated.text import words

SCRIPTS = {
    "English": "Claim your FREE prize now, winner",
    "Spanish": "Última oportunidad para el niño, llama ahora",
    "Russian": "Получите свой бесплатный приз сегодня",
    "Greek": "Κερδίστε τώρα το δωρεάν βραβείο",
    "Arabic": "احصل على جائزتك المجانية اليوم",
    "Hindi": "अपना मुफ़्त इनाम आज ही प्राप्त करें",
    "Chinese": "今天就来免费领取一个大奖，加微信",
}
USABLE = [
    *("https://example.com/a?b=c&d=e", "WWW.Example.org", "example.co.uk/win", "bit.do/x1"),
    *("jo.doe+win@example.com", "@winner_1", "<br />", "&amp;", "👨‍👩‍👧", "1️⃣", "ℹ️"),
    *("+44 (20) 7946-0958", "0800 123 456", "87121", "call09061701461"),
]
WORDS = " ".join(SCRIPTS.values()).replace(",", "").split()
INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")


def messages(count=12):
    rng = default_rng(0)
    for _ in range(count):
        pieces = rng.choice([*WORDS, *USABLE, "150p", "12 34", "it's", "!", "\n"], size=14)
        yield " ".join(pieces)


def pairs(family, style):
    """Each word, and the word in that style."""
    found = [word.text for text in [*WORDS, "150p", "a"] for word in Message(text).words.values()]
    for seed in range(5):
        yield from ((word, family(style).apply(word, default_rng(seed))) for word in found)


def is_subsequence(short, long):
    rest = iter(long)
    return all(item in rest for item in short)


@pytest.mark.parametrize("style", Disguise.styles)
def test_a_style_changes_something_repeatably_and_keeps_what_must_stay_usable(style):
    changed = 0
    for seed, text in enumerate(messages()):
        disguised = Disguise(style).apply(text, default_rng(seed))
        assert disguised == Disguise(style).apply(text, default_rng(seed))
        assert all(disguised.count(part) >= text.count(part) for part in USABLE)
        changed += disguised != text
    assert changed


@pytest.mark.parametrize("part", USABLE[:6] + USABLE[-4:])
def test_nothing_is_glued_to_an_address_or_a_number(part):
    for style in Disguise.styles:
        assert f" {part} " in Disguise(style).apply(f"write to {part} so soon", default_rng(0))


def test_an_address_inside_chinese_text_does_not_shield_the_words_around_it():
    disguised = Spacing("dotted").apply("请联系jo@example.com领取奖金", default_rng(0))
    assert disguised == "请.联.系jo@example.com领.取.奖.金"


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_categories=()), max_size=30))
def test_no_text_crashes_a_style_or_is_lost(text):
    assert Message(text).written({}) == text
    for style in Disguise.styles:
        assert len(Disguise(style).apply(text, default_rng(0))) >= len(text) // 2


@pytest.mark.parametrize("language", SCRIPTS)
@pytest.mark.parametrize("family", FAMILIES.values())
def test_every_family_has_a_style_for_every_script(family, language):
    text = SCRIPTS[language]
    assert any(family(style).apply(text, default_rng(0)) != text for style in family.styles)


@pytest.mark.parametrize("style", Invisible.styles)
def test_invisible_shows_the_same_letters(style):
    for seed, text in enumerate(messages()):
        disguised = Invisible(style).apply(text, default_rng(seed))
        shown = re.sub("\u202e(.*?)\u202c", lambda match: match[1][::-1], disguised)
        assert INVISIBLE.sub("", shown) == INVISIBLE.sub("", text)


@pytest.mark.parametrize(
    ("family", "style"),
    [(family, s) for family in (Homoglyph, Styled) for s in family.styles if s != "ascii"],
)
def test_look_alikes_and_typefaces_keep_every_letter_in_its_place(family, style):
    for word, disguised in pairs(family, style):
        assert len(regex.sub(r"[\p{M}\u200b]", "", disguised)) == len(regex.sub(r"\p{M}", "", word))


@pytest.mark.parametrize("name", sorted(ALPHABETS.keys() - {"presentation"}))
def test_an_alphabet_is_whole_and_each_letter_is_the_right_one(name):
    missing = {"small-caps": "xX", "superscript": "q"}.get(name, "")
    for letter in set(ascii_letters) - set(missing):
        form = Styled(name).apply(letter, default_rng(0))[0]
        assert not form.isascii()
        assert letter.upper() in unicodedata.name(form).split()[-2:]


def test_many_styles_survive_unicode_normalisation():
    def survives(family, style):
        decomposed = unicodedata.normalize("NFKD", family(style).apply("prize", default_rng(0)))
        return not regex.sub(r"[\p{M}\p{Cf}]", "", decomposed).isascii()

    assert all(survives(Styled, style) for style in ("small-caps", "black-squared", "regional"))
    assert all(survives(Homoglyph, style) for style in ("hooks", "rare", "loose"))


@pytest.mark.parametrize("style", Leet.styles)
def test_leet_keeps_a_letter_of_each_word_and_leaves_numbers(style):
    for word, disguised in pairs(Leet, style):
        assert set(letters(word)) & set(letters(disguised))
        assert word != "150p" or disguised == word


@pytest.mark.parametrize("style", Spacing.styles)
def test_spacing_keeps_letters_in_order_and_numbers_whole(style):
    for seed, text in enumerate(messages()):
        disguised = Spacing(style).apply(text, default_rng(seed))
        assert is_subsequence(text.replace(" ", ""), disguised)
        assert re.findall(r"\d+", disguised) == re.findall(r"\d+", text)


@pytest.mark.parametrize("style", Respell.styles)
def test_respell_keeps_the_first_letter_and_half_of_a_word(style):
    for word, disguised in pairs(Respell, style):
        assert style == "phonetic" or disguised[0] == word[0]
        assert 2 * len(letters(disguised)) >= len(letters(word))
        assert word != "150p" or disguised == word
    if style != "phonetic":
        chinese = SCRIPTS["Chinese"]
        assert is_subsequence(chinese, Respell(style).apply(chinese, default_rng(0)))


@pytest.mark.parametrize("harmless", [(), ["a very long clean text " * 50, "", "ok"]])
@pytest.mark.parametrize("style", Padding.styles)
def test_padding_keeps_the_words_and_its_limit(style, harmless):
    for n in (1, 20, 900):
        text = " ".join(f"w{'x' * (i % 7)}{',' * (i % 3 == 0)}" for i in range(n))
        padded = Padding(style).apply(text, default_rng(n), harmless).split()
        limits = {"words": max(32, n // 4), "interleaved": n, "overflow": 600, "buried": 1200}
        assert is_subsequence(text.split(), padded)
        assert len(padded) - n <= limits.get(style, max(128, n))


@pytest.mark.parametrize("language", SCRIPTS)
def test_overflow_pushes_a_message_past_the_truncation_in_its_own_language(language):
    text = SCRIPTS[language]
    assert language_of(text) == language
    padding = Padding("overflow").apply(text, default_rng(0)).removesuffix(text)
    assert len(words(padding)) > 512
    assert any(sentence in padding for sentence in POOL[language].neutral)


def test_padding_copies_clean_texts_when_it_has_them():
    assert Padding("after").apply("win", default_rng(0), ["see you"]) == "win" + " see you" * 8


def test_the_attacks_import_no_model_library_and_none_of_the_guards_tables():
    code = "import sys, treated.attacks.disguises; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "textattack", "treated.detectors"} & set(imported)


def test_the_page_names_every_style_and_its_example_runs():
    page = (Path(__file__).parents[3] / "docs/attacks.md").read_text(encoding="utf-8")
    for family in FAMILIES.values():
        own = [style for style in family.styles if style.partition("-")[0] not in FAMILIES]
        assert [style for style in own if f"`{style}`" not in page] == []
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
