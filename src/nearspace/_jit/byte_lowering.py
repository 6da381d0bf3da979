"""Machine forms of the byte dot product, one for each instruction set that `host` can pick."""

from typing import Any

from llvmlite import binding, ir
from numba.core import types

from nearspace._jit import host, vectors
from nearspace._jit.emit import INT32, Emitter, Form, VectorType, lowers


def _as(e: Emitter, value: Any, width: int) -> Any:
    lanes = value.type.count * value.type.element.width // width
    return e.builder.bitcast(value, ir.VectorType(ir.IntType(width), lanes))


def _vnni(e: Emitter, tally: Any, *operands: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * tally.type.count}"
    width = 8 if binding.llvm_version_info[0] >= 22 else 32  # the declared operand type changed
    return e.call(name, tally.type, tally, *(_as(e, operand, width) for operand in operands))


def _avx(e: Emitter, tally: Any, *operands: Any) -> Any:
    name = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}[tally.type.count]
    halves = _as(e, tally, 16)
    pairs = e.call(name, halves.type, *(_as(e, operand, 8) for operand in operands))
    return _as(e, e.builder.add(halves, pairs), 32)


def _avx_difference(e: Emitter, tally: Any, baseline: Any) -> Any:
    name = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}[tally.type.count]
    halves = e.builder.sub(_as(e, tally, 16), _as(e, baseline, 16))
    return e.call(name, tally.type, halves, ir.Constant(halves.type, [1] * halves.type.count))


def _arm(e: Emitter, tally: Any, *operands: Any) -> Any:
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    return e.call(name, tally.type, tally, *(_as(e, operand, 8) for operand in operands))


def _portable(e: Emitter, tally: Any, unsigned: Any, signed: Any) -> Any:
    wide = ir.VectorType(INT32, 4 * tally.type.count)
    products = e.builder.mul(
        e.builder.zext(_as(e, unsigned, 8), wide), e.builder.sext(_as(e, signed, 8), wide)
    )
    for byte in range(4):
        tally = e.builder.add(tally, e.shuffle(products, products, range(byte, wide.count, 4)))
    return tally


def _concatenate(e: Emitter, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    low, high = _concatenate(e, parts[: len(parts) // 2]), _concatenate(e, parts[len(parts) // 2 :])
    return e.shuffle(low, high, range(2 * low.type.count))


def _by_register(form: Any, vector: Any) -> Form:
    step = host.register_lanes()

    def emit(e: Emitter, *values: Any) -> Any:
        registers = [range(start, start + step) for start in range(0, vector.lanes, step)]
        parts = [form(e, *(e.shuffle(v, v, lanes) for v in values)) for lanes in registers]
        return _concatenate(e, parts)

    return vector, emit


@lowers(vectors.add_products)
def _add_products(tally: Any, *_: Any) -> Form:
    form = {"vnn": _vnni, "avx": _avx, "dot": _arm, "por": _portable}[host.instructions()[:3]]
    return _by_register(form, tally)


@lowers(vectors.tallied)
def _tallied(tally: Any, _: Any) -> Form:
    if host.instructions().startswith("avx"):
        return _by_register(_avx_difference, tally)
    return tally, lambda e, value, baseline: e.builder.sub(value, baseline)


@lowers(vectors.tile_zeros)
def _tile_zeros() -> Form:
    result = VectorType(types.int32, len(vectors.tile_zeros()))
    return result, lambda e: ir.Constant(e.machine_type(result), None)
