"""HTML as a browser shows it."""

import re
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

_BLOCKS = "p,br,div,tr,li,h1,h2,h3,h4,h5,h6,hr,table,blockquote,pre,dd,dt,section,article,center"
_HIDING = re.compile(
    r"""display \s*:\s* none | visibility \s*:\s* (?:hidden|collapse)
    | (?<![\w-]) (?:font(?:-size)?|opacity|(?:max-)?(?:width|height)) \s*:\s*
      (?:0(?!\.[1-9])|[01](?:\.\d+)?px)
    | (?<![\w-]) color \s*:\s* (?:transparent|white|\#f{3}\b|\#(?:f\w){3})
    | (?:left|top|indent) \s*:\s* -\d{3}
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MOST_RULES = 50  # of a style sheet; each takes a walk through the page


def shown_text(html: str, *, hiding: bool = False) -> str:
    """With a line for each block. If `hiding`, without what is styled out of sight."""
    page = LexborHTMLParser(re.sub(r"[\t\n\f]", " ", html))
    if hiding:
        _drop_hidden(page)
    page.strip_tags(["script", "style", "title", "noembed", "noframes"])
    for selector, gap in ((_BLOCKS, "\n"), ("td,th", " ")):
        for node in page.css(selector):
            node.insert_before(gap)
            node.insert_after(gap)
    lines = (re.sub(" +", " ", line).strip() for line in page.text().split("\n"))
    return "\n".join(filter(None, lines))


def _drop_hidden(page: LexborHTMLParser) -> None:
    rules = (
        rule.rpartition("{") for sheet in page.css("style") for rule in sheet.text().split("}")
    )
    selectors = [head.rpartition("{")[2] for head, _, style in rules if _HIDING.search(style)][
        :_MOST_RULES
    ]
    hidden = [
        node for node in page.css("[style]") if _HIDING.search(node.attributes["style"] or "")
    ]
    for selector in ["[hidden],del,s,font[size='0'],font[color=white]", *selectors]:
        with suppress(SelectolaxError):  # a browser passes over a bad selector too
            hidden += page.css(selector)
    texts = {text.mem_id: text for node in hidden for text in node.iter(include_text=True)}
    waiting = list(texts.values())
    while waiting:  # the elements stay, since some of them lie inside others
        if (node := waiting.pop()).is_text_node:
            node.replace_with("")
        else:
            inner = [each for each in node.iter(include_text=True) if each.mem_id not in texts]
            texts |= {each.mem_id: each for each in inner}
            waiting += inner
