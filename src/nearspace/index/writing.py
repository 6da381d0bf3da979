"""Contents into a file, whole or not at all, and never over another writer's work."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import nearspace
from nearspace.files import holding, replacing
from nearspace.index import custom
from nearspace.index.codec import Encoded, Encoder, fields_of, user_code_in
from nearspace.index.container import Writer, is_index_file, stamp_of
from nearspace.index.contents import Contents
from nearspace.search.segment import Segment


class ConflictError(OSError):
    """The file has changed since this index read or wrote it."""


class Draft:
    """A file in the making. It takes segments one at a time, and keeps none."""

    stamp: bytes  # once it is finished

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._segments: list[dict[str, Any]] = []
        self._probes: Any = None

    def add(self, segment: Segment) -> None:
        method, code = segment.method, list(user_code_in(segment.method.space.metric))
        encoder, structure = Encoder(self._writer.put, code), fields_of(method)
        sites = structure.pop("space")
        if code and not self._segments:
            self._probes = encoder.encode(custom.probes_of(sites))
        stored = encoder.encode_fields({"points": sites.points, **segment.labels._asdict()})
        stored |= {"method": method.name, "layout": method.layout}
        self._segments.append(stored | {"structure": encoder.encode_fields(structure)})

    def stored(self, value: Any) -> Any:
        """Write the value's arrays now. The result stands for it in the contents."""
        return Encoded(Encoder(self._writer.put).encode(value))

    def finish(self, contents: Contents) -> None:
        """Write everything of the contents but their segments."""
        facts = fields_of(contents)
        blank, _ = facts.pop("blank"), facts.pop("segments")
        code = list(user_code_in(blank.metric))
        encoder = Encoder(self._writer.put, code)
        facts["plan"] = fields_of(contents.plan)
        self.stamp = self._writer.finish(
            {
                "written_by": f"nearspace {nearspace.__version__}",
                **encoder.encode_fields({"metric": blank.metric, "blank": blank.points.trimmed()}),
                "custom": list(map(custom.describe, code)),
                "probes": self._probes,
                "index": encoder.encode_fields(facts),
                "segments": self._segments,
            }
        )


@contextmanager
def drafting(path: Path, known: bytes | None = None, overwrite: bool = False) -> Iterator[Draft]:
    """A draft that replaces the file when the block ends. `known` is the stamp it should have."""
    check_target(path, known, overwrite)
    with ExitStack() as until_renamed, replacing(path) as scratch:
        with scratch.open("wb") as file:
            yield Draft(Writer(file))
        until_renamed.enter_context(holding(scratch.parent))
        check_target(path, known, overwrite)


def check_target(path: Path, known: bytes | None = None, overwrite: bool = False) -> None:
    """Refuse a path that must not be replaced."""
    if not path.exists():
        return
    if not path.is_file():
        raise ValueError(f"cannot save an index as {path}, which is not a regular file")
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    if overwrite:
        return
    if known is not None and stamp_of(path) != known:
        raise ConflictError(
            f"{path} has changed since this index read or wrote it, and was left as it is: "
            "load it again and repeat the change, or pass overwrite=True to discard the other one"
        )
    if path.stat().st_size and not is_index_file(path):
        raise FileExistsError(f"{path} is not an index: choose another name, or delete it first")
