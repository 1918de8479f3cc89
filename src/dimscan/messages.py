"""A message as data, so that the command line and Python each spell its options their own way."""

import ast
import json
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from string import Formatter
from typing import Any, NamedTuple, Self

from dimscan.wording import quoted, quoted_item, quoted_list, shell_word


class Option(NamedTuple):
    """One that a message names, by its keyword, with any value that it advises."""

    name: str
    value: Any = None
    typed: str = ""  # that value on the command line, unless it is only to be quoted


class Quote(NamedTuple):
    """Lines or identifiers of the input. A run stores its message with `otherwise` for them."""

    text: str
    otherwise: str = ""


Part = str | Option | Quote
Spelling = Callable[[Option], str]


class Message(str):
    """Text with options in it. As a string, it is what the command line prints.

    The template is a literal, and any text of the user's comes in as a value:

        Message('"{name}" holds an error. Correct it, or pass {--exclude}.', name=x, exclude=[x])

    `{--rank}` names an option, with the value of the keyword `rank` if there is one.
    `{--effort:quick}` and `{--force:True}` give the value in place, and `{--nodata:=-1}` attaches
    it to its flag. Any other field is text, another `Message`, an `Option` or a `Quote`.
    """

    parts: tuple[Part, ...]

    def __new__(cls, template: str = "", /, **values: Any) -> Self:
        parts: list[Part] = []
        for text, field, form, _ in Formatter().parse(template):
            parts.append(text)
            if field and field.startswith("--"):
                name = field[2:].replace("-", "_")
                parts.append(Option(name, _literal(form) if form else values.get(name), form or ""))
            elif field:
                value = values[field]
                is_part = isinstance(value, Part) and not form
                parts.append(value if is_part else format(value, form or ""))
        return cls.of(*parts)

    @classmethod
    def of(cls, *parts: Part) -> Self:
        """These, end to end."""
        flat = tuple(x for each in parts for x in getattr(each, "parts", [each]))
        message = str.__new__(cls, _text(flat, on_command_line))
        message.parts = flat
        return message

    def __add__(self, other: str) -> "Message":
        return self.of(self, other)

    def __radd__(self, other: str) -> "Message":
        return self.of(other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, self.parts


def column_option(name: str, column: str) -> Option:
    """An option that takes one column. Like any column's, its name is shown in quotes."""
    return Option(name, column, quoted(column))


def joined(separator: str, messages: Iterable[Part]) -> Message:
    """As `str.join`, which would keep only their text."""
    return Message.of(*[part for each in messages for part in (separator, each)][1:])


def spelt(message: str, spelling: Spelling) -> str:
    return _text(Message.of(message).parts, spelling)


def storable(message: str) -> Message:
    """Without what it quotes of the input."""
    parts = Message.of(message).parts
    return Message.of(*(each.otherwise if isinstance(each, Quote) else each for each in parts))


def on_command_line(option: Option) -> str:
    name, value, typed = option
    flag = "-o" if name == "output" else f"--{'no-' * (value is False)}{name.replace('_', '-')}"
    if value is None or isinstance(value, bool):
        return flag
    if isinstance(value, list | tuple) and not typed:
        typed = quoted_item(str(*value)) if len(value) == 1 else quoted_list(map(str, value))
    elif isinstance(value, float) and not typed:
        typed = f"{value:.9g}"
    return flag + typed if typed.startswith("=") else f"{flag} {typed or shell_word(value)}"


def in_python(option: Option) -> str:
    name, value, _ = option
    if value is None:
        return f"{name}="
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return f"{name}={_as_python(value)}"


def _as_python(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_python, value))}]"
    if isinstance(value, float):
        return f"{value:.9g}" if math.isfinite(value) else f'"{value}"'
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)


def _text(parts: Iterable[Part], spelling: Spelling) -> str:
    words = (spelling(each) if isinstance(each, Option) else each for each in parts)
    return "".join(each.text if isinstance(each, Quote) else each for each in words)


def _literal(typed: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(typed.removeprefix("="))
    return typed
