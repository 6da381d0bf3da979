"""What the three divide-and-conquer methods share: their options, build and memory budget."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from nearspace._jit import Array
from nearspace.nets.indexes.layers import Draft
from nearspace.nets.triangle import in_lengths, objection
from nearspace.search.method import Method
from nearspace.space import Space

_TRIAL_SHARE, _SMALLEST_TRIAL = 8, 512


@dataclass(frozen=True)
class Rule:
    """How to order the sites and draw the balls. The fields are the method's options."""

    memory: float = 0.5  # GiB

    def __post_init__(self) -> None:
        if not self.memory > 0:
            raise ValueError(f"memory must be a positive number of GiB, not {self.memory}")

    @abstractmethod
    def draw(self, space: Space, draft: Draft, threads: int) -> tuple[Array, Array]:
        """Add the balls to the draft. Returns the rows by rank, and each level's cover."""


@dataclass(frozen=True, eq=False)
class Layered(Method):
    rule: ClassVar[type[Rule]]
    automatic: ClassVar[bool] = False
    batch: ClassVar[tuple[int, int]] = (1, 4096)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return objection(space)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        known = [option.name for option in fields(cls.rule)]
        if unknown := sorted(options.keys() - known):
            raise TypeError(
                f"method {cls.name!r} has no option {unknown[0]!r}: it takes {', '.join(known)}"
            )
        if options.get("queries") is not None:
            options["queries"] = Space(space.read(options["queries"]), space.metric)
        rule, lengths = cls.rule(**options), in_lengths(space)
        for size in _trial_sizes(len(space)):  # the lists per site only grow with the sites
            trial = Draft(cls.name, rule.memory, size / len(space))
            rule.draw(lengths.sample(size), trial, threads)
        draft = Draft(cls.name, rule.memory)
        return cls.assemble(space, rule, draft, *rule.draw(lengths, draft, threads))

    @classmethod
    @abstractmethod
    def assemble(
        cls, space: Space, rule: Rule, draft: Draft, rows: Array, covers: Array
    ) -> tuple[Self, Array]:
        """`build`, once the rule has drawn the balls."""


def _trial_sizes(size: int) -> list[int]:
    smaller = size // _TRIAL_SHARE
    return [*_trial_sizes(smaller), smaller] if smaller >= _SMALLEST_TRIAL else []
