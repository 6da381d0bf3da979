"""Lets `pickle` and `joblib` open what release 0.3.0 or an earlier one pickled.

Those pickles name each class by the module that it had then. An import hook answers for every such
name that is gone: with today's class if it holds data or a metric, and otherwise with a `Remnant`,
from which `index.manifest.from_old_pickle` takes the items to build the index again.
"""

import copy
import functools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# What those releases could put in the pickle of an index or a metric. This table never changes.
NAMES = {
    "approximate.beam": "Links",
    "approximate.guides": "Sketch",
    "approximate.method": "Graph",
    "approximate.recall": "Recall",
    "index.changes": "Unbuilt",
    "index.contents": "Contents",
    "index.index": "Index",
    "index.paged": "_reopened",
    "index.provisional": "Allowance Provisional",
    "index.recalled": "Deferred",
    "metrics.base": "Axioms Embedding",
    "metrics.bulk.alignment": "Planes",
    "metrics.columnwise": "Columnwise",
    "metrics.combination": "Combination Part",
    "metrics.curves": "Bounded Scale Schoenberg Snowflake",
    "metrics.declared": "Declared",
    "metrics.distributions": "Hellinger JensenShannon",
    "metrics.function": "Function",
    "metrics.graph": "ShortestPath",
    "metrics.groups": "OnGroups",
    "metrics.mahalanobis": "Mahalanobis",
    "metrics.measured": "Measured",
    "metrics.minkowski": "Minkowski",
    "metrics.norms": "Length Maxima Powers Square Squares Sums",
    "metrics.precomputed": "Outsiders Precomputed",
    "metrics.sets": "Hamming OnBits OnGrams OnSets OnSparseSets",
    "metrics.sparse": "OnSparse",
    "metrics.sphere": "Angle GreatCircle",
    "metrics.steinhaus": "Steinhaus",
    "metrics.strings": "EditCount Spelling StringEdits",
    "metrics.symmetrized": "Symmetrized",
    "metrics.transforms": "Curved UserCurved",
    "metrics.uniform": "TokenEdits Uniform",
    "nets.indexes.family": "Family",
    "nets.indexes.greedy_tree": "GreedyTree",
    "nets.indexes.layers": "Layers",
    "nets.indexes.navigating": "NavigatingNet",
    "nets.indexes.random_pivots": "Clarkson KargerRuhl",
    "points.bits": "BitRows",
    "points.captions": "Captions",
    "points.columns": "Columns",
    "points.dense": "Dense",
    "points.directions": "Directions",
    "points.numbering": "Numbering",
    "points.objects": "Objects Tensors",
    "points.ragged": "Ragged Runs",
    "points.records": "Groups Records",
    "points.sets": "Sets Tokens Vocabulary",
    "points.sparse": "Sparse",
    "points.strings": "Strings",
    "search.categories": "Categories",
    "search.discrete.bitmap": "Bitmap",
    "search.discrete.expansion": "Expansion",
    "search.discrete.fingerprints": "BitSlices",
    "search.discrete.inverted": "Inverted",
    "search.discrete.letters": "Alphabet LetterCounts",
    "search.discrete.postings": "Postings",
    "search.filter.coders": "Gaps Origins Products SummedGaps",
    "search.filter.method": "FilterScan",
    "search.filter.origins": "Origins",
    "search.filter.tile": "Blocks",
    "search.geometry.boxes": "Boxes",
    "search.geometry.frame": "Frame",
    "search.geometry.method": "Cells",
    "search.geometry.partition": "Cuts",
    "search.kdtree.leaves": "Leaves",
    "search.kdtree.tree": "KDTree",
    "search.labels": "Labels",
    "search.planner": "Plan",
    "search.scan": "Scan",
    "search.segment": "Segment",
    "search.stripes.method": "Stripes",
    "space": "Space",
    "tables.applied": "Applied",
    "tables.choices": "Choices",
    "tables.features": "Feature",
    "tables.fitting": "Recipe",
    "tables.mixed": "Mixed",
    "tables.parsing": "Spelling",
    "tables.records": "Records",
    "tables.schema": "Schema",
}
_PARENTS = {module.rpartition(".")[0] for module in NAMES} - {""}


class Remnant:
    """Holds the arguments or the attributes of a pickled object whose class is gone."""

    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> Any:
        remnant = super().__new__(cls)
        remnant.arguments = arguments
        return remnant


def _successor(module: str, name: str) -> Any:
    from nearspace import stored

    if name == "Index":
        return sys.modules["nearspace"].Index
    package = module.partition(".")[0]
    if package not in stored.PERMANENT and name != "_reopened":
        return type(name, (Remnant,), {})
    try:
        maker = stored.maker_of(tag := f"{package}.{name}")
    except stored.UnknownTagError:  # it was only cached
        return Remnant
    if isinstance(maker, type):
        return maker

    class Upgraded:
        def __new__(cls, *fields: Any) -> Any:
            is_complete = fields or not stored.field_names(maker)
            return maker(*fields) if is_complete else super().__new__(cls)

        __setstate__ = functools.partialmethod(stored.take_attributes, name=tag)

    return Upgraded


class _Hook:
    """Finds each module of `NAMES`, or makes an empty one, and gives it the names that it lacks."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        library, _, module = name.partition(".")
        if library != "nearspace" or (module not in NAMES and module not in _PARENTS):
            return None
        others = (
            finder.find_spec(name, path)
            for finder in sys.meta_path
            if not isinstance(finder, _Hook)
        )
        spec = next(filter(None, others), None) or ModuleSpec(name, _Hook())  # type: ignore[arg-type]
        spec.loader = copy.copy(spec.loader)  # it may serve other modules too
        spec.loader.create_module = self.create_module  # type: ignore[method-assign,union-attr]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        made, module = ModuleType(spec.name), spec.name.partition(".")[2]
        parent, _, child = spec.name.rpartition(".")
        siblings = vars(sys.modules[parent])
        hidden = siblings.get(child) if isinstance(spec.loader, _Hook) else None

        def missing(name: str) -> Any:
            if name == "__path__" and module in _PARENTS and not spec.submodule_search_locations:
                return []  # a package that has become one file, or is gone
            if name not in NAMES.get(module, "").split():
                raise AttributeError(f"module {spec.name!r} has no attribute {name!r}")
            if hidden:  # importing an empty `metrics.minkowski` has replaced the function
                siblings[child] = hidden
            return _successor(module, name)

        vars(made)["__getattr__"] = missing
        return made

    def exec_module(self, module: ModuleType) -> None:
        """A module that is gone has no code."""


def install() -> None:
    sys.meta_path.insert(0, _Hook())
