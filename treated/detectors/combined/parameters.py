"""The numbers that normalising and the shared analysis of a text use. A check's are its own fields.

These are the defaults for fitting. A bundle stores every value, and scoring reads only those, so
to change a default here changes no stored guard. A cost or price is a negative log probability, in
nats. Margins are in the unit in which a usual honest text has `-usual_margin`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar

Record = TypeVar("Record")

# Unicode has no data on leetspeak. Each sign lists its letters, the usual one first.
LEET = {
    **{"0": "o", "1": "il", "2": "zr", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "tl"},
    **{"8": "b", "9": "gq", "@": "ao", "$": "s", "!": "il", "|": "li", "+": "t", "(": "c"},
    **{"<": "c", "[": "c", "{": "c", "#": "h", "&": "e", "^": "a", "%": "x", "£": "el", "€": "e"},
    **{"¡": "i", "§": "s", "†": "t", "°": "o", "ß": "bs", "µ": "u", "l": "i", "i": "l", "v": "u"},
    **{"п": "n", "π": "n", "ш": "w", "ω": "w", "ц": "u", "я": "r", "д": "a", "∂": "d", "ε": "e"},
    **{"η": "n", "τ": "t", "χ": "x", "κ": "k", "и": "nu", "ж": "x", "ч": "y", "э": "e", "ь": "b"},
}
# Nor on the letters of other scripts that generators of "fancy text" put for Latin ones, or on the
# Arabic letters that are left when dots are. Each entry is a letter, and what may stand for it.
_FANCY = """
a卂丹ム闩ꍏᗩᏗค₳Λ b乃日ꌃᗷᏰ๒฿ҍ c匚亡ㄈꉓᑕፈ₵ς d刀ꀸᗪᎴ๔ժԺ e乇ヨ巨ꍟᗴᏋ€ҽȝ f千下キꎇᖴᎦ₣բ
g呂巛ꁅᎶ₲ց h卄ん廾ꃅᕼᏂђհի i丨工ノ讠ꀤᎥเł jフ丿ꀭᒍᏠյ k长片ズꀘᏦ₭Ҝҟ lㄥ乚し꒒ᒪᏝլԼ
m爪从ꂵᗰᎷ๓₥ʍ n几冂れ刀ꈤᑎᏁภ₦ղռ oㄖ口の回ロ〇ꂦᎧ๏օ p卩尸ア户ꉣᑭᎮק₱քρ qゐꆰᑫᎤզգ r尺ꋪᖇᏒгր
s丂ㄎ己らꌗᔕᏕร₴ֆՏ tㄒ丁匕イ七꓄ᏖՇ₮էԵ uㄩ凵ひꀎᑌᏬยմսՄ vレꃴᐯᏉש√ w山ꅏᗯᏇฬ₩ա
x乂メㄨꊼ᙭ጀאӾ yㄚ丫リꌩᎩץվկყ z乙ꁴᘔፚչՀ
يٮىں نٮں تٮ بٮ ثٮ فڡٯ قٯڡ جح خح ذد زر شس ضص ظط غع ةه
"""
DRAWN_AS: dict[str, str] = {}
for _entry in _FANCY.split():
    DRAWN_AS |= {each: DRAWN_AS.get(each, "") + _entry[0] for each in _entry[1:]}
DRAWN_LETTERS = {
    **{"/\\": "a", "/-\\": "a", "|3": "b", "13": "b", "|)": "d", "[)": "d", "cl": "d", "|=": "f"},
    **{"ph": "f", "|-|": "h", "}{": "h", "]-[": "h", "_|": "j", "|<": "k", "|_": "l", "rn": "m"},
    **{"|\\/|": "m", "/\\/\\": "m", "|v|": "m", "|\\|": "n", "/\\/": "n", "()": "o", "[]": "o"},
    **{"|>": "p", "|*": "p", "|2": "r", "|_|": "u", "(_)": "u", "\\/": "v", "\\/\\/": "w"},
    **{"vv": "w", "><": "x", "`/": "y"},
}
SOUND_ALIKE = {"ph": "f", "gh": "", "th": "t", "x": "ks", "c": "k", "q": "k", "z": "s", "d": "t"}
INTENT = {
    **{"hidden": 5.0, "spaced": 3.0, "leet": 3.0, "stretched": 3.0, "split": 2.0, "misspelt": 2.0},
    **{"joined": 3.0, "accent": 0.0, "compound": 0.0},
}


def restored(kind: type[Record], stored: Mapping[str, Any]) -> Record:
    """A dataclass from its `asdict`. No default fills a gap, since it may since have changed."""
    values = {}
    for each in fields(kind):  # type: ignore[arg-type]
        nested: Any = is_dataclass(each.type) and each.type
        values[each.name] = restored(nested, stored[each.name]) if nested else stored[each.name]
    return kind(**values)


@dataclass(frozen=True)
class PassParameters:
    depth: int = 4  # rounds of all passes, and so the most encodings that one text may be under
    longest_word: int = 40  # of a longer chunk, only the changed part is edited
    most_vowel_signs: int = 3  # on one letter of a foreign script
    most_honest_singles: int = 3  # single letters in a row, as honest shorthand has them
    shortest_strung_word: int = 3  # one such word shows that the signs between them are spaces
    direction_sample: int = 64  # characters in which a run's first letter is looked for
    turned_known_share: float = 0.25  # of upside-down text, that must turn into known words
    # A decoding is text if known words make up so much of it, or if it is this long.
    fewest_known_letters: int = 3
    known_share: float = 0.4
    long_payload: int = 12
    shortest_enciphered: int = 4  # letters of a word that suggests a key
    reach: int = 6  # words on each side of it, on which the key is tried
    cipher_gain: float = 15.0  # more than a word of five letters gains, which chance could give


@dataclass(frozen=True)
class LexiconParameters:
    # Words of the language at large. The rarest listed is one in ten million.
    highest_ordinary: float = 16.2
    highest_common: Sequence[float] = (
        6.0,
        9.5,
        12.5,
        13.9,
    )  # by length; no misspelling is as common
    short_word: int = 2  # letters; any such string is listed, so only the common ones count
    further_language: float = 2.0
    prior_words: int = 1000  # added to the corpus's size, so that a small one makes no word likely
    least_common_count: int = 2  # a rarer word may itself be a slip
    seen_once: float = 2.0  # what such a word costs more, as a reading
    most_targets: int = 25_000  # only the likeliest words are offered as readings
    shortest_target: int = 3  # letters, of a misspelling and of the word that it stands for
    longest_word: int = 24
    most_candidates: int = 12  # for one misspelling
    unknown_word: float = 8.0  # the cost of keeping an unknown word
    unknown_letter: float = 2.7  # and of each of its letters
    doubled: float = 3.5  # the price of doubling or undoubling letters
    misspelt: float = 5.0  # of one edit
    further_edit: float = 2.5
    dropped_letter_share: float = 0.2  # of `further_edit`, where letters were only dropped
    shortest_twice_misspelt: int = 6  # letters of a word that two edits leave legible
    masked: float = 1.0  # of each letter under a sign, as in `fr*e`
    leet_signs: str = "".join(each for each in LEET if not each.isalpha())
    sound_alike: Mapping[str, str] = field(default_factory=SOUND_ALIKE.copy)


@dataclass(frozen=True)
class DecoderParameters:
    beam: int = 8
    hopeless: float = 16.0  # a word is dropped once it costs this much more than the best so far
    # The price of reading a character as a letter, by what it is.
    accent: float = 1.0
    look_alike: float = 1.0
    leet: float = 2.0
    transliterated: float = 3.0
    other_letter: float = 4.0
    next_shape: float = 0.5  # more, for each letter that it looks more like
    two_letters: float = 3.0  # that look like one, as `rn` looks like `m`
    drawn_letters: Mapping[str, str] = field(default_factory=DRAWN_LETTERS.copy)
    # The price of what stands inside a word, or is missing between two.
    first_repeat: float = 3.5
    next_repeat: float = 0.3
    first_separator: float = 4.0
    new_separator: float = 2.0
    same_separator: float = 0.7
    missing_space: float = 2.5
    # A run of more letters than a word has lacks spaces, and is less likely one unknown word.
    long_run: int = 14
    missing_space_in_run: float = 0.5
    unknown_letter_in_run: float = 3.3
    # The cost of what is kept as typed.
    sign: float = 3.0
    rare_sign: float = 6.0  # one that honest writing does not put against a letter
    number: float = 4.5
    digit: float = 0.5
    most_digit_share: float = 0.5  # from here a chunk is a code, and no misspelling
    # The cost of a stretch as another language.
    fewest_foreign_words: int = 3
    other_language: float = 5.0
    foreign_word: float = 3.0
    foreign_letter: float = 2.4
    foreign_accent: float = 1.5  # times the square of a word's accents, since words have few
    consonant_cluster: float = 3.0  # dropped vowels leave these
    guessed_word: float = 5.0  # a correction to one that the corpus lacks, beside such a stretch
    borrowed: float = 3.0  # a known word among the foreign ones
    shortest_borrowed: int = 3  # letters; shorter words are shared by chance
    # In another language, a correction must cost this much less than the word as typed.
    clear: float = 2.0
    clear_guess: float = 6.5
    shortest_cut: int = 5  # letters of a word cut from a run, which may then be corrected
    cut_slip: float = 4.0  # the price of that
    spares_tags: bool = True  # the words in HTML's tags, and those that touch them
    longest_stretch: int = 400  # characters that are decoded at once
    foreign_letters_a_read_one: float = 1.5  # with more, another script is honest, and is left


@dataclass(frozen=True)
class ChangeParameters:
    # How surely each kind shows a wish to hide the word, in the disguise check's units.
    intent: Mapping[str, float] = field(default_factory=INTENT.copy)
    spaces_a_change: int = 3  # a run of joined words counts as several changes
    longest_tag: int = 30  # a hashtag or handle, whose words are joined by custom
    most_honest_gaps: int = 2  # that a compound lacks, or that a split word has
    sure_joins: int = 3  # beyond those, from which joining is surely meant
    free_letters: int = 2  # a misspelling this short is near many words, and shows nothing
    sure_letters: int = 6  # beyond those, from which it is surely meant
    stem_letters: int = 4  # a word that shares them and ends otherwise may be an inflection
    other_word_intent: float = 0.5  # the share of its intent that such a word keeps
    accent_sample: int = 100  # characters; normalising a run of marks takes quadratic time


@dataclass(frozen=True)
class AnalysisParameters:
    least_probability: float = 6e-6  # a classifier may answer with probabilities of exactly 0
    usual_margin: float = 4.0
    longest_unscreened: int = 400  # characters; a text up to this is always decoded
    oddness_margin: float = 0.3  # added to the margin that divides the share of odd words
    letters_a_word: int = 6
    blatant_word: int = 6  # odd words, that one with a digit, a sign or a foreign letter counts as
    longest_word: int = 40  # characters; a window takes a longer chunk as several words


@dataclass(frozen=True)
class ReadingParameters:
    parsed_at_once: int = 20_000  # characters of markup; a parser's time can be quadratic
    most_aligned: int = 2_000  # words; a longer text's display is one change
    fewest_humps: int = 3  # capitalised words that are joined
    shortest_inner_word: int = 3
    sure_inner_word: int = 5  # letters, from which one word inside junk is no chance
    fewest_junk_words: int = 3  # and so many shorter ones
    longest_junk: int = 40
    shortest_number: int = 4  # digits in a row that are not read as leetspeak
    plausible: float = 6.0  # how much more than the likeliest reading of a word another may cost
    small_slip: float = 6.5  # a reading that needs dearer changes must be the likeliest
    least_repair_gain: float = 0.1  # in margins; a guess with less only mends a rare word
    disguised_throughout: float = 0.5  # the rewritten share of a text from which all guesses stay
    mostly_guesses: float = 0.5  # the share of a repair's changes from which it may be chance


@dataclass(frozen=True)
class SwapParameters:
    edit_rate: float = 0.003  # the prior probability that a word was changed
    typo_probability: float = 0.05  # P(w | c) for a typo
    typo_log_probability: float = -9.0  # a word that is rarer than this may be a typo
    negligible_odds: float = 2e-5  # of a candidate
    common_words: int = 8_000  # only so many of the likeliest words are taken for originals
    shortest_typo: int = 3  # letters; a shorter word is one edit from dozens
    longest_word: int = 30
    as_typed: bool = False  # typographic quotes are kept apart from plain ones
    lowest_log: float = -30.0  # of a probability, which may be exactly 0
    context_weight: float = 0.5
    gain_weights: Sequence[float] = (2.0, 1.0)  # of the two auxiliary classifiers
    max_gain: float = 6
    unlisted_odds: float = 1e-5  # of an original that no source proposes
    max_suspects: int = 200
    least_named_odds: float = 1e-3  # a candidate with lower odds is not named as the original
    restore_probability: float = 0.25  # positions above it are restored for the second query
    suspect_probability: float = 0.3  # and above this, listed in a repair
    max_log_odds: float = 10  # of a token score
    # Added to a quantity before its logarithm is taken, or before it divides another.
    margin_floor: float = 0.05
    count_floor: float = 0.01
    share_floor: float = 0.003
    length_floor: int = 3
    unfamiliar_share: float = 0.35  # of characters, in foreign words; typo attacks stay below it


@dataclass(frozen=True)
class Parameters:
    passes: PassParameters = field(default_factory=PassParameters)
    lexicon: LexiconParameters = field(default_factory=LexiconParameters)
    decoder: DecoderParameters = field(default_factory=DecoderParameters)
    changes: ChangeParameters = field(default_factory=ChangeParameters)
    analysis: AnalysisParameters = field(default_factory=AnalysisParameters)
    readings: ReadingParameters = field(default_factory=ReadingParameters)
