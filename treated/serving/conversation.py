"""The texts to judge in a call to a language model, as LiteLLM's generic guardrail reports it."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from treated.serving.messages import GuardrailRequest

ROLES = ("system", "user", "assistant", "tool")
DEFAULT_ROLES = ("user", "tool")
_OTHER_NAMES = {"developer": "system", "function": "tool"}

# Not a parser, which would lose repeated keys, and fail on arguments that are still being streamed.
_JSON_TOKEN = re.compile(r'"((?:[^"\\]++|\\.?)*+)"?(\s*+:)?|([^"{}\[\],:]++)', re.DOTALL)
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++')
_JSON_START = re.compile(r'\s*[\[{"]')
_JSON_SCALAR = re.compile(r"[-+.\deE]*|true|false|null")
_FIELD_NAME = re.compile(r"[$@_]*[a-zA-Z0-9]{0,24}([-_.][a-zA-Z0-9]{1,24}){0,2}")
_MAX_NESTING = 8  # of JSON in strings of JSON; what lies deeper is judged as it is written


class Passage(NamedTuple):
    place: str  # for the operator's log, so it holds nothing that the caller wrote
    text: str


class Message(NamedTuple):
    role: str
    parts: list[str]
    calls: list[Any]


def passages(call: GuardrailRequest, roles: Collection[str]) -> Iterator[Passage]:
    """`roles` applies before the call. After it, the new answer is judged whole."""
    texts, tool_calls = call.texts or [], call.tool_calls or []
    if call.input_type == "request" and call.structured_messages:
        messages = list(map(_message, call.structured_messages))
        yield from _of_messages(messages, roles)
        lost = _unclaimed(texts, messages, roles)
        yield from _at("a part that its message lacks", _readings(lost))
        tool_calls = [*tool_calls, *(each for message in messages for each in message.calls)]
    else:  # an answer, a completion's prompt or an embedding's input: none has roles
        yield from _at(f"a text of the {call.input_type}", _without_letter_parts(texts))
    if call.input_type == "response" or "tool" in roles or "assistant" in roles:
        for arguments in dict.fromkeys(map(_arguments, tool_calls)):
            yield from _at(f"a tool call in the {call.input_type}", _json_readings(arguments))


def _of_messages(messages: list[Message], roles: Collection[str]) -> Iterator[Passage]:
    for role, run in groupby(enumerate(messages, 1), lambda numbered: numbered[1].role):
        if role not in roles:
            continue
        numbered = list(run)
        merged = role == "user" and len(numbered) > 1
        if merged:  # providers merge such a run, so its messages are as good as parts
            parts = [part for _, message in numbered for part in message.parts]
            yield from _at(f"the user's messages from {numbered[0][0]} on", _readings(parts))
        for number, message in numbered:
            place, whole = f"message {number} ({role})", "".join(message.parts)
            if len(whole) > 1 or not merged:
                yield from _at(place, _readings(message.parts))
            if role == "tool" and "\\" in whole and _is_json(whole):
                yield from _at(place, _json_readings(whole))


def _at(place: str, texts: Iterable[str]) -> Iterator[Passage]:
    return (Passage(place, text) for text in texts if text.strip())


def _message(message: dict[str, Any]) -> Message:
    role = str(message.get("role")).lower()
    role = _OTHER_NAMES.get(role, role)
    calls = [*_listed(message.get("tool_calls")), *_listed(message.get("function_call"))]
    return Message(role if role in ROLES else "user", list(_parts(message.get("content"))), calls)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _parts(content: Any) -> Iterator[str]:
    for part in _listed(content):
        if isinstance(part, str):
            yield part
        elif isinstance(part, dict):
            yield from _parts(part.get("text"))
            yield from _parts(part.get("content"))


def _unclaimed(texts: list[str], messages: list[Message], roles: Collection[str]) -> list[str]:
    """The stretch of `texts` that the messages do not account for, and the message that ends it.

    If a message has a part of a type that LiteLLM does not know, its report of that message lacks
    all parts up to that one. The model still reads them, and `texts` still lists them.
    """
    joined, unmatched = "".join(texts), []
    start, end, stop = 0, len(joined), len(joined)
    for message in messages:
        if joined.startswith(whole := "".join(message.parts), start):
            start += len(whole)
        else:
            unmatched.append((message.role, whole))
    for role, whole in reversed(unmatched):
        if joined.endswith(whole, start, end):
            stop = end if role in roles else end - len(whole)
            end -= len(whole)
    stretch, position = [], 0
    for text in texts if start < end else ():
        stretch.append(text[max(0, start - position) : max(0, stop - position)])
        position += len(text)
    return list(filter(None, stretch))


def _readings(parts: list[str]) -> list[str]:
    """Providers join parts with nothing, or with a break."""
    return list(dict.fromkeys(["".join(parts), *_apart(parts)]))


def _apart(parts: list[str]) -> list[str]:
    """A sentence is also judged alone: a long neighbour could dilute it, or get it truncated."""
    parts = _without_letter_parts(parts)
    return ["\n".join(parts), *(part for part in parts if len(part.split(maxsplit=3)) > 3)]


def _without_letter_parts(parts: list[str]) -> list[str]:
    """Each run of one-character parts becomes one part."""
    runs = groupby(parts, lambda part: len(part) <= 1)
    return [part for letters, run in runs for part in (["".join(run)] if letters else run)]


def _arguments(call: Any) -> str:
    if isinstance(call, dict):
        call = call.get("function") or call.get("custom") or call
    if isinstance(call, dict):
        call = call.get("arguments") or call.get("input") or ""
    return call if isinstance(call, str) else json.dumps(call)


def _json_readings(source: str) -> list[str]:
    strings = _strings(source, _MAX_NESTING) if _JSON_START.match(source) else [source]
    return list(dict.fromkeys(_apart(list(strings))))


def _strings(source: str, depth: int) -> Iterator[str]:
    """What JSON says, without escapes, numbers or the short names of fields."""
    for token in _JSON_TOKEN.finditer(source):
        quoted, colon, bare = token.groups()
        text = _JSON_ESCAPES.sub(_unescaped, bare.strip() if bare else quoted)
        if (bare and _JSON_SCALAR.fullmatch(text)) or (colon and _FIELD_NAME.fullmatch(text)):
            continue
        yield from _strings(text, depth - 1) if depth and _is_json(text) else [text]


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError:
        return False
    except RecursionError:  # too deep for the parser, but not for _JSON_TOKEN
        pass
    return True


def _unescaped(escapes: re.Match[str]) -> str:
    return json.loads(f'"{escapes[0]}"').encode(errors="ignore").decode()  # no lone surrogates
