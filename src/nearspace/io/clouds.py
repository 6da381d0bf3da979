"""Point clouds and the vertices of meshes, as arrays of x, y and z."""

import itertools
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from nearspace._jit import Array
from nearspace.extras import extra
from nearspace.io.contents import Contents, ReadOptions, part_of
from nearspace.io.delimited import SPACES, first_lines, read_delimited
from nearspace.io.text import blocks_of, lines_in, open_bytes, open_seekable, stated_lines
from nearspace.tables.parsing import as_measure
from nearspace.tables.table import Table, distinct_names
from nearspace.text import counted, listed

_ATOM = re.compile(r"\s*[A-Za-z]\S*(\s+\S+){3}")
_PLY_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_PLY_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4"}
_PLY_TYPES |= {"uint": "u4", "float": "f4", "double": "f8"}  # others are named as in NumPy
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def read_xyz(path: Path, options: ReadOptions) -> Contents:
    """The columns called x, y and z, or else the first three that hold numbers."""
    blocks = blocks_of(path, options.encoding)
    first = next(blocks, "\n")
    lines = first_lines(first)
    declared = int(lines[0]) if re.fullmatch(r"\s*\d+\s*", lines[0], re.ASCII) else None
    if declared is not None and len(lines) > 2 and _ATOM.match(lines[2]):
        return _of_molecule(list(lines_in(itertools.chain([first], blocks))), declared)
    last = next((line for line in reversed(lines) if line.strip()), "")
    if not options.separator and len(last.replace(", ", ",").replace("; ", ";").split()) > 1:
        options = replace(options, separator=SPACES)
    titles = lines[0].lstrip("#/ ")
    if {"x", "y"} <= set(titles.lower().split()) and len(titles.split()) == len(last.split()):
        first = first.lstrip("#/ ")  # a header that is written as a comment
    first = first if declared is None else first.replace(lines[0], "", 1)
    contents = read_delimited(itertools.chain([first], blocks), options)
    table = contents.data if isinstance(contents.data, Table) else Table.of_array(contents.data)
    _require_all(declared, len(table))
    numbers = [column for column in table.columns if column.kind == "number" or column.doubt]
    by_name = {column.name.lower().lstrip("/"): column for column in numbers}
    named = [by_name[axis] for axis in "xyz" if axis in by_name]
    axes = named if len(named) > 1 else numbers[:3]
    if len(axes) < 2:
        raise ValueError("expected x, y and z on each line")
    notes = [note for note in contents.notes if not note.startswith("found no header")]
    names = [column.name for column in axes]
    if others := len(table.columns) - len(axes):
        notes.append(f"took {listed(names)}, and left out {counted(others, 'other column')}")
    sources = dict(zip(distinct_names([""] * len(axes)), names, strict=True))
    points = np.column_stack([as_measure(column).values for column in axes])
    return Contents(points, notes=tuple(notes), written=part_of(contents.written, sources))


def _of_molecule(lines: Sequence[str], atoms: int) -> Contents:
    """Chemists' XYZ: a count, a comment, and on each line an element and its place."""
    rows = list(filter(None, lines[2:]))
    if len(rows) > atoms and rows[atoms].isdigit():
        raise ValueError("this holds several molecules or frames; save one in each file")
    rows = list(itertools.takewhile(_ATOM.match, rows))
    _require_all(atoms, len(rows))
    return Contents(_points(rows, (1, 2, 3)), [row.split()[0] for row in rows])


def _require_all(declared: int | None, found: int) -> None:
    if declared not in (None, found):
        raise ValueError(f"this declares {counted(declared or 0, 'point')}, but has {found:,}")


def _points(lines: Iterable[str], columns: Sequence[int]) -> Array:
    rows = list(lines)
    if not rows:
        raise ValueError("this has no points")
    try:
        return np.loadtxt(rows, comments=None, usecols=columns, ndmin=2)
    except ValueError as error:
        raise ValueError(f"expected x, y and z for each point ({error})") from None


def read_obj(path: Path, options: ReadOptions) -> Contents:
    lines = lines_in(blocks_of(path, options.encoding))
    return Contents(_points((line for line in lines if line[:2] in ("v ", "v\t")), (1, 2, 3)))


def read_off(path: Path, options: ReadOptions) -> Contents:
    lines = (line for _, line in stated_lines(blocks_of(path, options.encoding)))
    start = re.fullmatch(r"(?:ST)?C?N?OFF\s*(.*)", next(lines, ""))
    counts = start and re.match(r"\d+", start[1].partition("#")[0] or next(lines, ""), re.ASCII)
    if not counts:
        raise ValueError("this is not an OFF file of points in three dimensions")
    count, after = int(counts[0]), list(lines)
    faces = int([*counts.string.split(), "0"][1])
    if len(after) < count + faces:  # or faces would be taken for the points that are lacking
        raise ValueError(
            f"this declares {count + faces:,} vertices and faces, but has {len(after):,}"
        )
    return Contents(_points(after[:count], (0, 1, 2)))


def read_stl(path: Path, options: ReadOptions) -> Contents:
    """The distinct corners of the triangles, in the order in which they first appear."""
    with open_bytes(path) as stream:
        data = stream.read()
    if len(data) == 84 + _TRIANGLE.itemsize * int.from_bytes(data[80:84], "little"):
        corners = np.frombuffer(data, _TRIANGLE, offset=84)["corners"].reshape(-1, 3)
    elif b"endsolid" in data[-1000:].lower():
        found = re.findall(rb"(?i)\bvertex\s+([^\r\n]+)", data)
        corners = _points((line.decode("latin-1") for line in found), (0, 1, 2))
    else:
        raise ValueError("this is not a whole STL file")
    return Contents(corners[np.sort(np.unique(corners, axis=0, return_index=True)[1])])


@dataclass
class _Element:
    """A table in a PLY file. The type of a list is None."""

    name: str
    count: int
    types: dict[str, str | None] = field(default_factory=dict)

    def dtype(self, order: Any) -> np.dtype[Any]:
        if None in self.types.values():
            raise ValueError("lists before the end of the vertices are not read; save it as text")
        return np.dtype(list(self.types.items())).newbyteorder(order)


def read_ply(path: Path, options: ReadOptions) -> Contents:
    """Only the vertices are read, so it does not matter what the faces are like."""
    with open_bytes(path) as stream:
        order, elements = _ply_header(stream)
        data = stream.read()
    at = next((i for i, element in enumerate(elements) if element.name == "vertex"), 0)
    if not elements or not {"x", "y", "z"} <= set(elements[at].types):
        raise ValueError("this PLY file has no vertices with x, y and z")
    vertices, before = elements[at], elements[:at]
    if not order:
        lines = list(filter(str.strip, data.decode("latin-1").splitlines()))
        lacking = max(sum(element.count for element in elements) - len(lines), 0)
        if lacking:
            raise ValueError(f"this has {counted(lacking, 'line')} fewer than its header declares")
        start = sum(element.count for element in before)
        columns = [list(vertices.types).index(axis) for axis in "xyz"]
        return Contents(_points(lines[start : start + vertices.count], columns))
    start = sum(element.count * element.dtype(order).itemsize for element in before)
    dtype = vertices.dtype(order)
    _require_all(vertices.count, min(max(len(data) - start, 0) // dtype.itemsize, vertices.count))
    rows = np.frombuffer(data, dtype, vertices.count, start)
    points = np.column_stack([rows[axis] for axis in "xyz"])
    return Contents(points.astype(points.dtype.newbyteorder("="), copy=False))


def _ply_header(stream: IO[bytes]) -> tuple[str, list[_Element]]:
    """The byte order, which is empty for text, and the elements."""
    order, elements = None, []
    if stream.readline(10).strip().lower() == b"ply":
        while line := stream.readline(10_000):
            match line.decode("latin-1").split():
                case ["format", name, _]:
                    order = _PLY_ORDERS.get(name)
                case ["element", name, count] if count.isdecimal():
                    elements.append(_Element(name, int(count)))
                case ["property", "list", *_, name] if elements:
                    elements[-1].types[name] = None
                case ["property", kind, name] if elements:
                    if kind not in _PLY_TYPES and kind not in np.sctypeDict:
                        break
                    elements[-1].types[name] = _PLY_TYPES.get(kind, kind)
                case ["end_header"] if order is not None:
                    return order, elements
    raise ValueError("this is not a PLY file with a whole header")


def read_las(path: Path, options: ReadOptions) -> Contents:
    laspy = extra("laspy", "mesh")
    with open_seekable(path) as stream:
        try:
            reader = laspy.open(stream)
            declared, points = reader.header.point_count, reader.read().xyz
        except (laspy.LaspyException, ValueError, RuntimeError) as error:
            raise ValueError(f"this is not a whole LAS or LAZ file ({error})") from None
    _require_all(declared, len(points))
    return Contents(np.ascontiguousarray(points))


def read_pcd(path: Path, options: ReadOptions) -> Contents:
    pypcd = extra("pypcd4", "mesh")
    with open_seekable(path) as stream:
        try:
            cloud = pypcd.PointCloud.from_fileobj(stream)
            points = cloud.numpy(("x", "y", "z"))
        except (ValueError, KeyError, RuntimeError, struct.error):
            raise ValueError("this is not a whole PCD file with x, y and z") from None
    _require_all(cloud.points, len(points))
    return Contents(np.ascontiguousarray(points))
