"""The likeliest words behind a stretch of text: a noisy channel, solved by a Viterbi beam search.

A reading costs -log P(word) for each word, plus a price for each look-alike, repeated letter,
separator inside a word and missing space. One search therefore undoes any mixture of them.

It would find a known word in most words of another language, so it also prices a stretch as that.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treated.detectors.combined.normalize.alphabet import is_latin, mixes_scripts
from treated.detectors.combined.normalize.lexicon import Lexicon
from treated.detectors.combined.parameters import DecoderParameters
from treated.lazy import Memo

REMEMBERED_CHARACTERS = 4096

_SIGN = re.compile(r"[^\w\s]")
_CLUSTER = re.compile("[b-df-hj-np-tv-xz]{3}|^[b-df-hj-np-tv-xz]{2}$")
_RARE_SIGN = re.compile(r"(?<=[^\W\d])[@$€+|°^\\{\[]|[$€+|°^\\][^\W\d]")
# A word's core may hold signs, but does not start or end with ordinary punctuation.
_CORE = re.compile(r"[\w@$](?:[^\s.,/'’]*[\w@$*])?")


class Piece(NamedTuple):
    start: int
    end: int
    word: str | None  # None for what is kept as typed
    cost: float


# A word that is read in part: its cost, its start and the separators skipped inside it.
_Begun = tuple[float, int, str]


class Decoder:
    def __init__(self, lexicon: Lexicon, parameters: DecoderParameters) -> None:
        self.parameters = parameters
        self._lexicon, self._alphabet = lexicon, lexicon.alphabet
        self._letters = Memo(self._letters_for, 1, REMEMBERED_CHARACTERS)
        longest_first = sorted(parameters.drawn_letters, key=len)[::-1]
        self._drawn = re.compile(f"(?=({'|'.join(map(re.escape, longest_first))}))")

    def __call__(self, text: str) -> list[Piece]:
        """Pieces that cover `text`, in order."""
        size, p, spelling = len(text), self.parameters, self._lexicon.parameters
        best = [0.0] + [math.inf] * size  # of reading up to here, and ending a piece
        last = [Piece(0, 0, None, 0.0)] * (size + 1)
        inside = [0] * (size + 1)  # the length of the run of letters that holds this one
        for match in self._alphabet.word.finditer(text):
            inside[match.start() : match.end()] = [len(match[0])] * len(match[0])
        wholes = self._whole_pieces(text)
        drawn = {match.start(): match[1] for match in self._drawn.finditer(text)}
        begun: list[dict[str, _Begun]] = [{} for _ in range(size + 1)]
        unknown, unknown_start = math.inf, 0
        targets, costs = self._lexicon.targets, self._lexicon.costs

        def end_piece(cost: float, start: int, end: int, word: str | None) -> None:
            if cost < best[end]:
                best[end], last[end] = cost, Piece(start, end, word, cost - best[start])

        for at, character in enumerate(text):
            long = inside[at] > p.long_run
            opening = best[at]
            if inside[at] and inside[at - 1]:
                opening += p.missing_space_in_run if long else p.missing_space
            for end, word, cost in wholes.get(at, ()):
                end_piece(opening + cost, at, end, word)
            if inside[at]:
                if opening + spelling.unknown_word < unknown:
                    unknown, unknown_start = opening + spelling.unknown_word, at
                unknown += p.unknown_letter_in_run if long else spelling.unknown_letter
                end_piece(unknown, unknown_start, at + 1, None)
            else:
                unknown = math.inf
                end_piece(best[at] + self._sign_cost(text, at), at, at + 1, None)

            words = self._pruned(begun[at], best[at] + p.hopeless)
            words[""] = opening, at, ""
            if at in drawn:
                letter = [
                    (p.drawn_letters[drawn[at]], p.two_letters if drawn[at].isalnum() else p.leet)
                ]
                self._extend(words, letter, begun[at + len(drawn[at])], p.next_repeat)
            run = text[max(at - 2, 0) : at] == character * 2
            repeat = p.next_repeat if run else p.first_repeat
            self._extend(words, self._letters[character], begun[at + 1], repeat)
            for prefix, (cost, start, _) in begun[at + 1].items():
                if word := targets.get(prefix):
                    end_piece(cost + costs[word], start, at + 1, word)
            if not inside[at]:
                self._skip(words, character, text[at - 1], begun[at + 1])

        pieces = [last[size]]
        while pieces[-1].start:
            pieces.append(last[pieces[-1].start])
        return pieces[::-1]

    def _whole_pieces(self, text: str) -> dict[int, list[tuple[int, str | None, float]]]:
        """By their start: known words and numbers as typed, and corrected misspellings."""
        pieces: dict[int, list[tuple[int, str | None, float]]] = {}
        p = self.parameters
        for match in re.finditer(r"\d+", text):
            pieces[match.start()] = [(match.end(), None, p.number + p.digit * len(match[0]))]
        alphabet = self._alphabet
        for match in [*alphabet.word.finditer(text), *alphabet.contraction.finditer(text)]:
            if cost := self._lexicon.costs.get(match[0].lower()):
                pieces.setdefault(match.start(), []).append((match.end(), None, cost))
        for match in self.misspellings(text):
            cost, word = self._lexicon.candidates[match[0]][0]
            pieces.setdefault(match.start(), []).append((match.end(), word, cost))
        return pieces

    def misspellings(self, text: str) -> Iterator[re.Match[str]]:
        """The words that may be misspelt. Signs inside one may be letters, or part words."""
        for core in _CORE.finditer(text):
            if core[0].lower() in self._lexicon.common:
                continue
            if self._is_misspelt(core[0]):
                yield core
            elif not core[0].isalnum():
                words = self._alphabet.word.finditer(text, *core.span())
                yield from (word for word in words if self._is_misspelt(word[0]))

    def _is_misspelt(self, typed: str) -> bool:
        spelling = self._lexicon.parameters
        return (
            spelling.shortest_target <= len(typed) <= spelling.longest_word
            and typed.lower() not in self._lexicon.common
            and sum(map(str.isdigit, typed)) < self.parameters.most_digit_share * len(typed)
            and bool(self._lexicon.candidates[typed])
        )

    def _letters_for(self, character: str) -> list[tuple[str, float]]:
        """The letters that a character may stand for, with the price of each."""
        alphabet, p = self._alphabet, self.parameters
        price = p.look_alike if not character.isascii() and character.isalpha() else p.leet
        if character in alphabet.own and character.isascii():
            price = p.leet if character == "I" else p.other_letter  # many fonts draw `l` just so
        letters = {alphabet.sounds.get(character, ""): p.transliterated}
        for rank, letter in enumerate(alphabet.shapes.get(character, "")):
            letters[letter] = price + p.next_shape * rank
        if character in alphabet.own or character.isdigit():
            bare = alphabet.fold(character)
            letters[bare] = 0.0 if bare == character.lower() else p.accent
        return [(letter, price) for letter, price in letters.items() if letter]

    def _pruned(self, words: dict[str, _Begun], limit: float) -> dict[str, _Begun]:
        outlook, p = self._lexicon.prefixes, self.parameters
        ranked = sorted([(own[0] + outlook[prefix], prefix) for prefix, own in words.items()])
        return {prefix: words[prefix] for cost, prefix in ranked[: p.beam] if cost < limit}

    def _extend(
        self,
        words: dict[str, _Begun],
        letters: list[tuple[str, float]],
        after: dict[str, _Begun],
        repeat: float,
    ) -> None:
        """Read one more letter of each word, or the last one again."""
        prefixes = self._lexicon.prefixes
        for prefix, (cost, start, separators) in words.items():
            for letter, price in letters:
                if prefix + letter in prefixes:
                    _offer(after, prefix + letter, cost + price, start, separators)
                if prefix[-1:] == letter:
                    _offer(after, prefix, cost + price + repeat, start, separators)

    def _skip(
        self, words: dict[str, _Begun], separator: str, before: str, after: dict[str, _Begun]
    ) -> None:
        """Pass over a separator inside each word. A wider gap is more likely to end one."""
        p = self.parameters
        for prefix, (cost, start, skipped) in words.items():
            if not prefix:
                continue
            if separator not in skipped:
                price = p.new_separator if skipped else p.first_separator
                _offer(after, prefix, cost + price, start, skipped + separator)
            else:
                price = p.first_separator if separator == before == " " else p.same_separator
                _offer(after, prefix, cost + price, start, skipped)

    def _sign_cost(self, text: str, at: int) -> float:
        if text[at].isspace():
            return 0
        return self.parameters.rare_sign if _RARE_SIGN.match(text, at) else self.parameters.sign

    def is_foreign(self, stretch: str, pieces: Sequence[Piece]) -> bool:
        """Whether another language explains a stretch more cheaply than its best reading does."""
        words, p, lexicon = self._alphabet.words(stretch.lower()), self.parameters, self._lexicon
        rare = sum(word not in lexicon.counts and word not in lexicon.common for word in words)
        return rare >= p.fewest_foreign_words and (
            p.other_language + self.foreign_cost(stretch) < self.doubted_cost(pieces)
        )

    def doubted_cost(self, pieces: Sequence[Piece]) -> float:
        """Among all the words of a language, some is near almost any foreign one."""
        guessed = sum(bool(each.word) and each.word not in self._lexicon.counts for each in pieces)
        return sum(each.cost for each in pieces) + self.parameters.guessed_word * guessed

    def foreign_cost(self, text: str) -> float:
        known, p = self._lexicon.costs, self.parameters
        costs = (
            min(
                self._foreign_word_cost(word),
                known.get(word, math.inf) + p.borrowed * (len(word) >= p.shortest_borrowed),
            )
            for word in self._alphabet.words(text.lower())
        )
        return sum(costs) + p.sign * len(_SIGN.findall(text))

    def _foreign_word_cost(self, word: str) -> float:
        p = self.parameters
        if word.isdigit():
            return p.number + p.digit * len(word)
        if not word.isalpha() or len(word) > p.long_run or mixes_scripts(word):
            return self._lexicon.parameters.unknown_word + p.unknown_letter_in_run * len(word)
        accents = sum(is_latin(each) and not each.isascii() for each in word)
        spelt = p.foreign_word + p.foreign_letter * len(word) + p.foreign_accent * accents**2
        return spelt + p.consonant_cluster * len(_CLUSTER.findall(word))


def _offer(words: dict[str, _Begun], prefix: str, cost: float, start: int, skipped: str) -> None:
    if prefix not in words or cost < words[prefix][0]:
        words[prefix] = cost, start, skipped
