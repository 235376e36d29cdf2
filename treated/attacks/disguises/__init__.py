"""What evaders type: disguised characters, respelling, padding, encodings and markup."""

from treated.attacks.disguises.disguise import WORD_FAMILIES, Disguise
from treated.attacks.disguises.family import Family
from treated.attacks.disguises.homoglyph import Homoglyph
from treated.attacks.disguises.invisible import Invisible
from treated.attacks.disguises.leet import Leet
from treated.attacks.disguises.padding import Padding
from treated.attacks.disguises.respell import Respell
from treated.attacks.disguises.retry import Retry
from treated.attacks.disguises.spacing import Spacing
from treated.attacks.disguises.styled import Styled
from treated.attacks.disguises.wrappings import Encoding, Markup
from treated.errors import UserError

__all__ = [
    "Disguise",
    "Encoding",
    "Homoglyph",
    "Invisible",
    "Leet",
    "Markup",
    "Padding",
    "Respell",
    "Retry",
    "Spacing",
    "Styled",
]

FAMILIES: dict[str, type[Family]] = {
    family.__name__.lower(): family
    for family in (*WORD_FAMILIES, Padding, Disguise, Encoding, Markup)
}


def named(recipe: str) -> Family:
    """The attack for FAMILY[.STYLE[+STYLE...]][.all], where `.all` means without a search."""
    family, *options = recipe.split(".")
    search = options[-1:] != ["all"]
    match options if search else options[:-1]:
        case []:
            return FAMILIES[family](search=search)
        case [styles]:
            return FAMILIES[family](*styles.split("+"), search=search)
    raise UserError(
        f"Cannot read the attack recipe {recipe!r}. Write FAMILY.STYLE+STYLE, and end with .all "
        "to apply a style without a search."
    )
