"""Contents that are one plain scan, until their planned structure is first needed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from nearspace.index.contents import Contents
from nearspace.index.locks import lock_of
from nearspace.search.lone import LoneQueries
from nearspace.search.segment import Segment


@dataclass(frozen=True, eq=False)
class Pending(Contents, ABC):
    """The scan has the items in order of id."""

    @cached_property
    def lone(self) -> LoneQueries:
        """It answers nothing, so that every query gets to `serves`."""
        return LoneQueries(self.blank, (), self.next_id)

    def built(self, threads: int | None) -> Contents:
        with lock_of(self):  # first queries from several threads share one build
            if "result" not in vars(self):
                built = self.build(self.segments[0], self.segments[0].method.space.usable(threads))
                vars(self)["result"] = replace(built, captions=self.captions)
        return cast(Contents, vars(self)["result"])

    @abstractmethod
    def build(self, scan: Segment, threads: int) -> Contents: ...
