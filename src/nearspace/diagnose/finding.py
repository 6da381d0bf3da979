"""What every diagnosis returns: numbers that print as labeled facts and convert to JSON."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from nearspace.jsonable import plain
from nearspace.text import printable

LISTED = 5  # rows that a finding names
PER_ROW = {"per_row": True}  # marks a field as long as the sample, which `to_dict` leaves out


@dataclass(frozen=True, eq=False, repr=False)
class Finding(ABC):
    title: ClassVar[str]

    @abstractmethod
    def facts(self) -> dict[str, str]:
        """The finding in words, by label. The terminal and the page both show these."""

    def to_dict(self) -> dict[str, Any]:
        """The fields and properties as JSON-safe data, less those with an entry for each row."""
        kept = [field.name for field in fields(self) if not field.metadata.get("per_row")]
        derived = [name for name, got in vars(type(self)).items() if isinstance(got, property)]
        return {name: plain(getattr(self, name)) for name in (*kept, *derived)}

    def __repr__(self) -> str:
        facts = self.facts()
        width = max(map(len, facts))
        lines = [f"  {label:{width}}  {printable(text)}" for label, text in facts.items()]
        return "\n".join([self.title, *lines])


def percent(share: float) -> str:
    """A share that never rounds to all or to nothing unless it is.

    >>> [percent(share) for share in (0.9997, 0.5, 0.034, 1e-9, 0)]
    ['99.97%', '50%', '3.4%', '<0.01%', '0%']
    """
    rest = min(share, 1 - share)
    if 0 < rest < 1e-4:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return f"{share:.{0 if rest >= 0.095 or rest <= 0 else 1 if rest >= 0.001 else 2}%}"


def row_count(rows: int) -> str:
    """Exact up to a million, so that users know their own data by it."""
    return f"{rows:,}" if rows < 1_000_000 else amount(rows)


def amount(value: float) -> str:
    """Three significant digits, written as people say them.

    >>> [amount(value) for value in (0.012345, 12.0, 12345, 4.2e9)]
    ['0.0123', '12', '12,300', '4.2 billion']
    """
    rounded = float(f"{value:.3g}")
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if size <= rounded < 1e15:
            return f"{rounded / size:.3g} {word}"
    return f"{rounded:,.0f}" if 1000 <= rounded < 1e6 else f"{rounded:.3g}"
