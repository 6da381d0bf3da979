"""Text for messages: counts, lists of names, and a user's data made safe to show."""

import re
import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 80  # of a terminal
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with control characters spelled out, as in \\x1b."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def wrapped(text: str, first: str = "", rest: str | None = None) -> str:
    """Text that is safe for a terminal and fits it, with these prefixes to its lines."""
    rest = " " * len(first) if rest is None else rest
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def listed(names: Sequence[str], most: int = 12) -> str:
    """Names for a message, cut short when there are many."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def rows_listed(numbers: Iterable[int]) -> str:
    """The first few by their numbers: "row 7", "rows 7, 12"."""
    names = [str(number) for number in numbers]
    return f"row{'s' * (len(names) > 1)} {listed(names, 6)}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun: "1 row", "2,000 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
