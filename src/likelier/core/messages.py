"""Messages that refer to options and methods, which each front end spells in its own way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self


@dataclass(frozen=True)
class Reference:
    """A mention of an option, a method or another part of the API, by its library name."""

    name: str
    example: object = None
    """A value to show with the option, as in `sample_size=100`."""
    text: str = ""
    """The library's wording, where that is not the name itself."""

    def __str__(self) -> str:
        if self.example is None:
            return self.text or f"`{self.name}`"
        return self.text or f"{self.name}={self.example!r}"


class Message(str):
    """Text in the library's wording that retains its references.

    In a template, the format `ref` makes a reference of a name, or of each name in a list. An
    interpolated `Reference`, `Message`, template or `LikelierError` keeps its references.

    >>> message = Message(t"Increase {'max_parents':ref} above {2:d}.")
    >>> message
    'Increase `max_parents` above 2.'
    >>> message.format_references(lambda reference: "--" + reference.name.replace("_", "-"))
    'Increase --max-parents above 2.'
    """

    parts: tuple[str | Reference, ...]

    def __new__(cls, source: str | Template) -> Self:
        parts = tuple(_split_parts(source))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def format_references(self, format_reference: Callable[[Reference], str]) -> str:
        """Return the text with each reference spelled by `format_reference`."""
        parts = (part if isinstance(part, str) else format_reference(part) for part in self.parts)
        return "".join(parts)


def _split_parts(value: object, format_spec: str = "") -> Iterator[str | Reference]:
    if isinstance(value, Exception) and value.args and isinstance(value.args[0], Message):
        value = value.args[0]
    match value:
        case str() if format_spec == "ref":
            yield Reference(value)
        case list() | tuple() if format_spec == "ref":
            yield from [part for name in value for part in (", ", Reference(name))][1:]
        case Reference():
            yield value
        case Message():
            yield from value.parts
        case Template():
            for item in value:
                if isinstance(item, str):
                    yield item
                else:
                    yield from _split_parts(convert(item.value, item.conversion), item.format_spec)
        case _:
            yield format(value, format_spec)
