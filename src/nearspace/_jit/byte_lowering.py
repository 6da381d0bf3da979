"""Machine forms of the byte dot product, one for each instruction set that `host` can pick."""

from typing import Any

from llvmlite import binding, ir
from numba.core import types

from nearspace._jit import host, vectors
from nearspace._jit.emit import INT32, Emitter, Form, VectorType, lowers


def _as(e: Emitter, value: Any, width: int) -> Any:
    lanes = value.type.count * value.type.element.width // width
    return e.builder.bitcast(value, ir.VectorType(ir.IntType(width), lanes))


def _vnni(e: Emitter, total: Any, *operands: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}"
    width = 8 if binding.llvm_version_info[0] >= 22 else 32  # the declared operand type changed
    a, b, c, d = (_as(e, operand, width) for operand in operands)
    return e.call(name, total.type, e.call(name, total.type, total, a, b), c, d)


def _avx(e: Emitter, total: Any, *operands: Any) -> Any:
    bytes_name, words_name = {
        8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
        16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
    }[total.type.count]
    words = ir.VectorType(ir.IntType(16), 2 * total.type.count)
    a, b, c, d = (_as(e, operand, 8) for operand in operands)
    pairs = e.builder.add(e.call(bytes_name, words, a, b), e.call(bytes_name, words, c, d))
    ones = ir.Constant(words, [1] * words.count)
    return e.builder.add(total, e.call(words_name, total.type, pairs, ones))


def _portable(e: Emitter, total: Any, *operands: Any) -> Any:
    wide = ir.VectorType(INT32, 4 * total.type.count)
    for unsigned, signed in (operands[:2], operands[2:]):
        products = e.builder.mul(
            e.builder.zext(_as(e, unsigned, 8), wide), e.builder.sext(_as(e, signed, 8), wide)
        )
        for byte in range(4):
            total = e.builder.add(total, e.shuffle(products, products, range(byte, wide.count, 4)))
    return total


def _concatenate(e: Emitter, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    low, high = _concatenate(e, parts[: len(parts) // 2]), _concatenate(e, parts[len(parts) // 2 :])
    return e.shuffle(low, high, range(2 * low.type.count))


@lowers(vectors.add_products)
def _add_products(total: Any, *_: Any) -> Form:
    form = {"vnn": _vnni, "avx": _avx, "por": _portable}[host.instructions()[:3]]
    step = host.register_lanes()

    def emit(e: Emitter, *values: Any) -> Any:
        registers = [range(start, start + step) for start in range(0, total.lanes, step)]
        parts = [form(e, *(e.shuffle(v, v, lanes) for v in values)) for lanes in registers]
        return _concatenate(e, parts)

    return total, emit


@lowers(vectors.tile_zeros)
def _tile_zeros() -> Form:
    result = VectorType(types.int32, len(vectors.tile_zeros()))
    return result, lambda e: ir.Constant(e.machine_type(result), None)
