"""Values that are computed when they are first asked for."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """As in Python 3.12. In 3.11, `functools` holds one lock for all instances of a class, so one
    slow text would stop every other thread. Here two threads may compute a value twice.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._name, self._compute(instance))


T = TypeVar("T")


class Memo(dict[str, T], Generic[T]):
    """`memo[text]` is `compute(text)`. When full it starts afresh, so threads can share it."""

    def __init__(self, compute: Callable[[str], T], longest: int, characters: int) -> None:
        """It keeps no text above `longest`, and about `characters` of them in all."""
        self.compute, self.longest, self.characters = compute, longest, characters
        self._held = 0

    def __missing__(self, text: str) -> T:
        value = self.compute(text)
        if len(text) <= self.longest:
            if self._held > self.characters:
                self.clear()
                self._held = 0
            self._held += len(text)
            self[text] = value
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled empty, and with `compute` as state, since its owner holds this memo."""
        return Memo, (None, self.longest, self.characters), {"compute": self.compute}
