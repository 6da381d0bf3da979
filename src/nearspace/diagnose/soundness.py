"""Whether a distance that is not known to be a metric behaves like one on this data."""

from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

from nearspace.axioms.checking import AXIOMS, check
from nearspace.diagnose.finding import Finding
from nearspace.diagnose.study import NotMeasurableError, Options, Study
from nearspace.metrics import MetricLike
from nearspace.space import Space

_FEWEST, _MOST = 100, 300


@dataclass(frozen=True, eq=False, repr=False)
class AxiomCheck(Finding):
    """For each axiom that fails, the rows and distances that show it."""

    title: ClassVar[str] = "Axioms"

    broken: dict[str, str]
    tested: int

    def facts(self) -> dict[str, str]:
        results = {
            name.capitalize(): f"fails, {self.broken[name]}" if name in self.broken else "holds"
            for name in AXIOMS
        }
        return results | {"Tested on": f"{self.tested:,} rows"}


def axioms(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> AxiomCheck:
    """`metrics.check`, on as many rows as the cost of the distance allows.

    >>> axioms([0, 1, 2], lambda a, b: (a - b) ** 2).broken
    {'triangle': 'D(0, 2) > D(0, 1) + D(1, 2): 4 > 1 + 1'}
    """
    study = Study.of(data, metric, **options)
    if isinstance(study.data, Space):
        raise NotMeasurableError("the axioms are checked on the items themselves, not on a Space")
    size = min(max(int(study.affordable(0.02) ** 0.5), _FEWEST), _MOST)
    found = check(study.data, study.space.metric, size=size, seed=study.seed, threads=study.threads)
    return AxiomCheck({name: str(why) for name, why in found.witnesses.items()}, found.tested)
