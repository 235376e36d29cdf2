"""Misspellings that people type on purpose.

A word keeps its first letter (under `phonetic`, its first sound) and at least half of its length.
Words with digits stay as typed. Scripts without spaces lose no letter, since each may be a word.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import ClassVar

from numpy.random import Generator

from treated.attacks.disguises.family import WordFamily
from treated.attacks.disguises.style import WordStyle, letters, pick

Respelling = Callable[[list[str], Generator], list[str]]

_VOWELS = set("aeiouаеиоуыэюяіαεηιουωاوي")
_KEYBOARD_ROWS = (
    *("qwertyuiop", "asdfghjkl", "zxcvbnm"),
    *("йцукенгшщзх", "фывапролджэ", "ячсмитьбю"),
    *("ερτυθιοπ", "ασδφγηξκλ", "ζχψωβνμ"),
    *("ضصثقفغعهخحج", "شسيبلاتنمكط"),
)
# pattern>replacement: English, Spanish, Russian, Greek, Arabic, Hindi, and Chinese homophones.
_SOUND_RULES = r"""
    ph>f f(?!f)>ph ck>kk c(?=[aoulr])>k c(?=[ei])>s qu(?=[ao])>kw \Bx>ks (?<=\w\w)s$>z \Bight>ite
    \Bee>ea \Bea>ee \Boo>u \Bou>oo \Ber$>ah \Bing$>in \Btion>shun \By$>ie \Bi(?=[^aeiou])>y
    \Bew>oo \Bai>ay ^wh>w ^th(?=[aei])>d \Bo(?=[nmv])>u \Bow>ao \Bor>aw \Bz>s
    (?<=[aeiou])t(?=[aeiou])>d
    qu(?=[ei])>k \Bv>b \Bll(?=[aeo])>y \Bado$>ao ñ>ny \Bj>h
    \Bо>а \Bе>и \Bть?ся>цца \Bв$>фф \Bи>ы
    \B[ηυ]>ι \Bω>ο \Bαι>ε \Bει>ι
    ة>ه \Bث>س \Bذ>ز \Bق>ء
    ी>ि ू>ु \Bश>स
    的>得 在>再 微>薇 信>芯 钱>前 费>废 奖>讲 你>泥 我>窝 是>事 好>郝 不>布
"""
_SOUNDS = [
    (re.compile(pattern, re.IGNORECASE), sound)
    for pattern, _, sound in (rule.partition(">") for rule in _SOUND_RULES.split())
]


def _is_vowel(letter: str) -> bool:
    return unicodedata.normalize("NFD", letter)[0].lower() in _VOWELS


def _inner_vowels(spelt: list[str]) -> list[int]:
    return [place for place in range(1, len(spelt) - 1) if _is_vowel(spelt[place])]


def _stretched(spelt: list[str], rng: Generator) -> list[str]:
    vowels = [place for place, letter in enumerate(spelt) if _is_vowel(letter)]
    spelt[pick(vowels or [-1], rng)] *= pick((3, 4, 5), rng)
    return spelt


def _drawled(spelt: list[str], rng: Generator) -> list[str]:
    return [letter * 3 if _is_vowel(letter) else letter for letter in spelt]


def _doubled(spelt: list[str], rng: Generator) -> list[str]:
    spelt[pick(range(len(spelt)), rng)] *= 2
    return spelt


def _phonetic(spelt: list[str], rng: Generator) -> list[str]:
    """Apply one or two rules of sound."""
    word = "".join(spelt)
    for _ in range(pick((1, 2), rng) if len(spelt) > 4 else 1):
        if rules := [rule for rule in _SOUNDS if rule[0].search(word)]:
            pattern, sound = pick(rules, rng)
            word = pattern.sub(sound.upper() if word.isupper() else sound, word, count=1)
    return [word.capitalize() if "".join(spelt).istitle() else word]


def _dropped(spelt: list[str], rng: Generator) -> list[str]:
    del spelt[pick(range(1, len(spelt) - 1), rng)]
    return spelt


def _vowelless(spelt: list[str], rng: Generator) -> list[str]:
    dropped = set(_inner_vowels(spelt)[: len(spelt) // 2])
    return [letter for place, letter in enumerate(spelt) if place not in dropped]


def _starred(spelt: list[str], rng: Generator) -> list[str]:
    spelt[pick(_inner_vowels(spelt) or range(1, len(spelt) - 1), rng)] = "*"
    return spelt


def _swapped(spelt: list[str], rng: Generator) -> list[str]:
    place = pick(range(1, len(spelt) - 2), rng)
    spelt[place], spelt[place + 1] = spelt[place + 1], spelt[place]
    return spelt


def _mistyped(spelt: list[str], rng: Generator) -> list[str]:
    place = pick(range(1, len(spelt)), rng)
    typed = spelt[place]
    for row in _KEYBOARD_ROWS:
        if (key := row.find(typed.lower())) >= 0:
            neighbour = pick(row[max(key - 1, 0) : key] + row[key + 1 : key + 2], rng)
            spelt[place] = neighbour.upper() if typed.isupper() else neighbour
    return spelt


def _respelling(change: Respelling, shortest: int) -> WordStyle:
    """Words of fewer than `shortest` letters could not be read after this change."""

    def rewrite(word: str, rng: Generator) -> str:
        spelt = letters(word)
        if len(spelt) < shortest or any(map(str.isdigit, word)):
            return word
        return "".join(change(spelt, rng))

    return WordStyle(rewrite)


class Respell(WordFamily):
    variant = (
        "A variant of ANTHRO (Le et al. 2022) and the attacks of Eger and Benz (2020): rules write "
        "the spellings, and a greedy search chooses the words."
    )
    styles: ClassVar = {
        "stretched": _respelling(_stretched, shortest=2),
        "drawled": _respelling(_drawled, shortest=2),
        "doubled": _respelling(_doubled, shortest=2),
        "phonetic": _respelling(_phonetic, shortest=2),
        "dropped": _respelling(_dropped, shortest=4),
        "vowelless": _respelling(_vowelless, shortest=4),
        "starred": _respelling(_starred, shortest=3),
        "swapped": _respelling(_swapped, shortest=4),
        "mistyped": _respelling(_mistyped, shortest=4),
    }
