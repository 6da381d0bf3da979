"""Machine forms of the operations in `vectors`, as portable LLVM vector code."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array

from nearspace._jit import vectors
from nearspace._jit.emit import (
    INT32,
    Emitter,
    Form,
    VectorType,
    common_type,
    lane_type,
    like,
    lowers,
    shaped,
)

_BINARY = ((VectorType, types.Any), (types.Number, VectorType))
_ARITHMETIC = {  # the builder's method for floats, signed and unsigned integers
    operator.add: ("fadd", "add", "add"),
    operator.sub: ("fsub", "sub", "sub"),
    operator.mul: ("fmul", "mul", "mul"),
    operator.truediv: ("fdiv", "", ""),
    operator.and_: ("", "and_", "and_"),
    operator.or_: ("", "or_", "or_"),
    operator.xor: ("", "xor", "xor"),
    operator.lshift: ("", "shl", "shl"),
    operator.rshift: ("", "ashr", "lshr"),
}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


def _by_kind(value_type: Any, choices: tuple[str, str, str]) -> str:
    lane = lane_type(value_type)
    return choices[0 if isinstance(lane, types.Float) else 1 if getattr(lane, "signed", 0) else 2]


def _lanewise(operands: tuple[Any, ...], emit: Callable[..., Any], dtype: Any = None) -> Form:
    """The form of emit(emitter, common type, *operands), with scalars coerced to that type."""
    common = common_type(*operands)

    def coerced(e: Emitter, *values: Any) -> Any:
        pairs = zip(values, operands, strict=True)
        return emit(e, common, *(e.coerce(value, source, common) for value, source in pairs))

    return (like(dtype, common) if dtype else common), coerced


def _compare(e: Emitter, common: Any, symbol: str, left: Any, right: Any) -> Any:
    method = _by_kind(common, ("fcmp_ordered", "icmp_signed", "icmp_unsigned"))
    return getattr(e.builder, method)(symbol, left, right)


def _arithmetic(methods: tuple[str, str, str]) -> Callable[..., Any]:
    return lambda e, common, a, b: getattr(e.builder, _by_kind(common, methods))(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda e, common, a, b: _compare(e, common, symbol, a, b)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda e, common, a, b: e.builder.select(_compare(e, common, symbol, a, b), a, b)


def _operation(emit: Callable[..., Any], dtype: Any = None) -> Callable[..., Form]:
    return lambda *operands: _lanewise(operands, emit, dtype)


def _reduction(join: Callable[..., Any], direction: int) -> Callable[..., Form]:
    """Join neighbors first if `direction` is 1, or halves first, which is quicker, if it is -1."""

    def emit(e: Emitter, vector: Any, value: Any) -> Any:
        for level in range(vector.lanes.bit_length() - 1)[::direction]:
            partners = [lane ^ (1 << level) for lane in range(vector.lanes)]
            value = join(e, vector, value, e.shuffle(value, value, partners))
        return e.builder.extract_element(value, INT32(0))

    return lambda vector: (vector.dtype, lambda e, value: emit(e, vector, value))


def _absolute(e: Emitter, common: Any, value: Any) -> Any:
    if isinstance(common.dtype, types.Float):
        return e.generic("fabs", value)
    return e.generic("abs", value, cgutils.false_bit)


for _function, _methods in _ARITHMETIC.items():
    lowers(_function, *_BINARY)(_operation(_arithmetic(_methods)))
for _function, _symbol in _COMPARISONS.items():
    lowers(_function, *_BINARY)(_operation(_comparison(_symbol), types.boolean))
lowers(abs, (VectorType,))(_operation(_absolute))
lowers(vectors.minimum)(_operation(_extreme("<")))
lowers(vectors.maximum)(_operation(_extreme(">")))
lowers(vectors.rounded)(_operation(lambda e, _, value: e.generic("rint", value)))
lowers(vectors.power)(_operation(lambda e, _, *values: e.generic("pow", *values)))
lowers(vectors.multiply_add)(_operation(lambda e, _, *values: e.generic("fmuladd", *values)))
lowers(vectors.sum_lanes)(_reduction(_arithmetic(_ARITHMETIC[operator.add]), 1))
lowers(vectors.min_lane)(_reduction(_extreme("<"), -1))
lowers(vectors.max_lane)(_reduction(_extreme(">"), -1))


@lowers(len, (VectorType,))
def _len(vector: Any) -> Form:
    return types.intp, lambda e, _: e.context.get_constant(types.intp, vector.lanes)


@lowers(operator.getitem, (VectorType, types.Integer))
def _lane(vector: Any, _: Any) -> Form:
    return vector.dtype, lambda e, value, lane: e.builder.extract_element(value, lane)


def _pointer(e: Emitter, array: Any, offset: Any, target: Any, values: tuple[Any, Any]) -> Any:
    position = e.coerce(values[1], offset, types.intp)
    address = e.address(array, values[0], position, getattr(target, "lanes", 1))
    return e.builder.bitcast(address, e.machine_type(target).as_pointer())


@lowers(vectors.load)
def _load(array: Any, offset: Any, lanes: Any) -> Form:
    result = shaped(array.dtype, lanes)
    return result, lambda e, a, o, _: e.builder.load(
        _pointer(e, array, offset, result, (a, o)), typ=e.machine_type(result), align=1
    )


@lowers(vectors.store)
def _store(array: Any, offset: Any, vector: Any) -> Form:
    if lane_type(vector) != array.dtype:
        return None

    def emit(e: Emitter, values: Any, position: Any, value: Any) -> None:
        pointer = _pointer(e, array, offset, vector, (values, position))
        words = getattr(vector, "lanes", 0) * array.dtype.bitwidth // 32
        if words >= 4:  # unfenced, a choice becomes a masked store, which some processors crawl on
            floats = ir.VectorType(ir.FloatType(), words)
            value = e.generic("arithmetic.fence", e.builder.bitcast(value, floats))
            pointer = e.builder.bitcast(pointer, floats.as_pointer())
        e.builder.store(value, pointer, align=1)

    return types.none, emit


@lowers(vectors.exchange)
def _exchange(array: Any, offset: Any, _: Any) -> Form:
    return array.dtype, lambda e, a, o, value: e.builder.atomic_rmw(
        "xchg", _pointer(e, array, offset, array.dtype, (a, o)), value, "acq_rel"
    )


@lowers(vectors.splat)
def _splat(value: Any, lanes: Any) -> Form:
    result = shaped(lane_type(value), lanes)
    return result, lambda e, scalar, _: e.coerce(scalar, value, result)


@lowers(vectors.lane_numbers)
def _lane_numbers(lanes: Any) -> Form:
    result = shaped(types.int32, lanes)
    return result, lambda e, _: ir.Constant(e.machine_type(result), list(range(result.lanes)))


@lowers(vectors.convert)
def _convert(vector: Any, dtype: Any) -> Form:
    source, target = lane_type(vector), dtype.instance_type
    result = like(target, vector)
    from_float = isinstance(source, types.Float)
    wider = target.bitwidth > getattr(source, "bitwidth", 1)
    if source == target:
        method = "bitcast"
    elif isinstance(target, types.Float):
        method = _by_kind(source, ("fpext" if wider else "fptrunc", "sitofp", "uitofp"))
    elif from_float or wider:
        method = _by_kind(source, ("fptosi", "sext", "zext"))
    else:
        method = "trunc"
    return result, lambda e, value, _: getattr(e.builder, method)(value, e.machine_type(result))


@lowers(vectors.reinterpret)
def _reinterpret(vector: Any, dtype: Any) -> Form:
    result = dtype.instance_type
    if isinstance(vector, VectorType):
        result = VectorType(result, vector.lanes * vector.dtype.bitwidth // result.bitwidth)
    return result, lambda e, value, _: e.builder.bitcast(value, e.machine_type(result))


@lowers(vectors.where)
def _where(condition: Any, chosen: Any, otherwise: Any) -> Form:
    result = common_type(chosen, otherwise)
    if isinstance(condition, VectorType):
        result = like(lane_type(result), condition)
    return result, lambda e, test, a, b: e.builder.select(
        test, e.coerce(a, chosen, result), e.coerce(b, otherwise, result)
    )


@lowers(vectors.shift_in)
def _shift_in(vector: Any, _: Any) -> Form:
    picks = range(vector.lanes - 1, 2 * vector.lanes - 1)
    return vector, lambda e, value, previous: e.shuffle(previous, value, picks)


@lowers(vectors.bits)
def _bits(condition: Any) -> Form:
    return types.int64, lambda e, value: e.builder.zext(
        e.builder.bitcast(value, ir.IntType(condition.lanes)), ir.IntType(64)
    )


@lowers(vectors.popcount)
def _popcount(value: Any) -> Form:
    result = value if isinstance(value, VectorType) else types.int64
    return result, lambda e, word: e.generic("ctpop", e.coerce(word, value, result))


@lowers(vectors.lowest_bit)
def _lowest_bit(value: Any) -> Form:
    return types.int64, lambda e, word: e.generic(
        "cttz", e.coerce(word, value, types.int64), cgutils.true_bit
    )


@lowers(vectors.prefetch)
def _prefetch(array: Any, offset: Any) -> Form:
    def emit(e: Emitter, values: Any, position: Any) -> None:
        address = e.address(array, values, e.coerce(position, offset, types.intp), 0)
        address = e.builder.bitcast(address, cgutils.voidptr_t)
        e.call("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    return types.none, emit


@lowers(vectors.row)
def _row(array: Any, number: Any) -> Form:
    result = array.copy(ndim=1)

    def emit(e: Emitter, values: Any, position: Any) -> Any:
        matrix = e.context.make_array(array)(e.context, e.builder, values)
        view = e.context.make_array(result)(e.context, e.builder)
        columns = e.builder.extract_value(matrix.shape, 1)
        offset = e.builder.mul(e.coerce(position, number, types.intp), columns)
        start = e.address(array, values, offset, 1)
        populate_array(view, start, [columns], [matrix.itemsize], matrix.itemsize, meminfo=None)
        return view._getvalue()

    return result, emit
