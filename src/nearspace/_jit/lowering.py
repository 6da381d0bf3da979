"""The machine form of each operation in `vectors`.

It is portable LLVM vector code, but for the byte dot product, which has a form for each instruction
set that `host` can pick.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

from nearspace._jit import host, vectors

# Given argument types: the result type and a function (Emitter, *values) that emits the code.
Form: TypeAlias = tuple[Any, Callable[..., Any]] | None
Definition: TypeAlias = Callable[..., Form]
INT32 = ir.IntType(32)
_LINE_BITS = 512  # of the cache


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


class HalfType(types.Type):  # type: ignore[misc]
    """float16, which Numba lacks. It can be loaded and then given to `convert`, and no more."""

    bitwidth = 16


HALF = HalfType("half")


@register_model(HalfType)
class _HalfModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, half: HalfType) -> None:
        super().__init__(manager, half, ir.IntType(16))


def lane_type(value_type: Any) -> Any:
    return value_type.dtype if isinstance(value_type, VectorType) else types.unliteral(value_type)


def shaped(dtype: Any, lanes: Any) -> Any:
    """The type with this kind of lane and as many lanes as the type `lanes` stands for."""
    if isinstance(lanes, types.IntegerLiteral):
        return VectorType(dtype, lanes.literal_value)
    if isinstance(lanes, types.BaseTuple):
        return VectorType(dtype, len(lanes))
    return like(dtype, lanes)


def like(dtype: Any, other: Any) -> Any:
    return VectorType(dtype, other.lanes) if isinstance(other, VectorType) else dtype


def common_type(*operands: Any) -> Any:
    """The first vector among the operands, or else the first operand."""
    vectors = (operand for operand in operands if isinstance(operand, VectorType))
    return next(vectors, types.unliteral(operands[0]))


class Emitter:
    """An LLVM builder, with the steps that vector operations share."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def machine_type(self, value_type: Any) -> Any:
        return self.context.get_value_type(value_type)

    def shuffle(self, first: Any, second: Any, picks: Sequence[int]) -> Any:
        mask = ir.Constant(ir.VectorType(INT32, len(picks)), list(picks))
        return self.builder.shuffle_vector(first, second, mask)

    def coerce(self, value: Any, source: Any, target: Any) -> Any:
        """A scalar as the target type, repeated in every lane if that is a vector."""
        if isinstance(source, VectorType):
            return value
        value = self.context.cast(self.builder, value, source, lane_type(target))
        if not isinstance(target, VectorType):
            return value
        blank = ir.Constant(self.machine_type(target), None)
        first = self.builder.insert_element(blank, value, INT32(0))
        return self.shuffle(first, blank, [0] * target.lanes)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        function_type = ir.FunctionType(result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, function_type, name)
        return self.builder.call(function, args)

    def generic(self, name: str, *args: Any) -> Any:
        """Call an LLVM intrinsic that is overloaded on, and returns, its first argument's type."""
        result = args[0].type
        is_vector = isinstance(result, ir.VectorType)
        lane = (result.element if is_vector else result).intrinsic_name
        width = f"v{result.count}" if is_vector else ""
        return self.call(f"llvm.{name}.{width}{lane}", result, *args)

    def address(self, array_type: Any, array: Any, offset: Any, lanes: int) -> Any:
        """A pointer to an element. Under NUMBA_BOUNDSCHECK, `lanes` elements must lie inside."""
        fields = self.context.make_array(array_type)(self.context, self.builder, array)
        if self.context.enable_boundscheck and lanes:
            for position in (offset, self.builder.add(offset, offset.type(lanes - 1))):
                cgutils.do_boundscheck(self.context, self.builder, position, fields.nitems)
        return self.builder.gep(fields.data, [offset], inbounds=bool(lanes))


def lowers(function: Any, *patterns: tuple[Any, ...]) -> Callable[[Definition], Definition]:
    """Register the machine form of `function`, for any arguments or only for these patterns."""

    def register(define: Definition) -> Definition:
        class Template(AbstractTemplate):  # type: ignore[misc]
            key = function
            prefer_literal = True

            def generic(self, args: tuple[Any, ...], _: object) -> Any:
                ours = not patterns or any(isinstance(arg, VectorType) for arg in args)
                form = define(*args) if ours else None
                return form and signature(form[0], *args)

        def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
            form = define(*called.args)
            assert form is not None
            result = form[1](Emitter(context, builder), *values)
            return context.get_dummy_value() if form[0] == types.none else result

        infer_global(function, types.Function(Template))
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lower)
        return define

    return register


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


def _extreme_number(symbol: str) -> Definition:
    """Python's `min` or `max`: the first, unless a later one is beyond it."""

    def define(*operands: Any) -> Form:
        common = cpu_target.typing_context.unify_types(*map(types.unliteral, operands))

        def emit(e: Emitter, *values: Any) -> Any:
            numbers = (e.coerce(*each, common) for each in zip(values, operands, strict=True))
            return functools.reduce(lambda a, b: _extreme(symbol)(e, common, b, a), numbers)

        return (common, emit) if len(operands) > 1 else None

    return define


def _integer(number: Any) -> Form:
    result = types.unliteral(number) if isinstance(number, types.Integer) else types.intp
    return result, lambda e, value: e.coerce(value, number, result)


# Our kernels call these in place of the built-ins, which Numba would compile for each mix of types.
REPLACED = {min: _extreme_number("<"), max: _extreme_number(">"), int: _integer}
for _definition in REPLACED.values():
    lowers(_definition)(_definition)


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


@lowers(vectors.at)
def _at(array: Any, offset: Any) -> Form:
    return array.dtype, lambda e, a, o: e.builder.load(
        _pointer(e, array, offset, array.dtype, (a, o)), typ=e.machine_type(array.dtype), align=1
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


@lowers(vectors.splat)
def _splat(value: Any, lanes: Any) -> Form:
    result = shaped(lane_type(value), lanes)
    return result, lambda e, scalar, _: e.coerce(scalar, value, result)


@lowers(vectors.lane_numbers)
def _lane_numbers(lanes: Any) -> Form:
    result = shaped(types.int32, lanes)
    return result, lambda e, _: ir.Constant(e.machine_type(result), list(range(result.lanes)))


def _from_half(e: Emitter, half: Any, value: Any, result: Any) -> Any:
    """Move the fields to their places in a float32, and correct the exponent's bias.

    LLVM's own conversion calls a library that Numba lacks, where the processor has no instruction.
    """
    words, singles = (e.machine_type(like(lane, half)) for lane in (types.int32, types.float32))
    moved = e.builder.shl(e.builder.sext(value, words), ir.Constant(words, 13))
    fields = e.builder.bitcast(e.builder.and_(moved, ir.Constant(words, ~0x70000000)), singles)
    single = e.builder.fmul(fields, ir.Constant(singles, 2.0**112))
    return e.builder.fpext(single, e.machine_type(result))


@lowers(vectors.convert)
def _convert(vector: Any, dtype: Any) -> Form:
    source, target = lane_type(vector), dtype.instance_type
    result = like(target, vector)
    if source == HALF:
        return result, lambda e, value, _: _from_half(e, vector, value, result)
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
def _prefetch(array: Any, offset: Any, lanes: Any = None) -> Form:
    def emit(e: Emitter, values: Any, position: Any, *_: Any) -> None:
        first = e.address(array, values, e.coerce(position, offset, types.intp), 0)
        for lane in range(0, getattr(lanes, "lanes", 1), _LINE_BITS // array.dtype.bitwidth):
            address = e.builder.bitcast(e.builder.gep(first, [INT32(lane)]), cgutils.voidptr_t)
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


@lowers(vectors.add_tallies)
def _add_tallies(tally: Any, _: Any) -> Form:
    width = 16 if host.instructions().startswith("avx") else 32
    return tally, lambda e, a, b: _as(e, e.builder.add(_as(e, a, width), _as(e, b, width)), 32)


@lowers(vectors.tallied)
def _tallied(tally: Any, _: Any) -> Form:
    if host.instructions().startswith("avx"):
        return _by_register(_avx_difference, tally)
    return tally, lambda e, value, baseline: e.builder.sub(value, baseline)


@lowers(vectors.tile_zeros)
def _tile_zeros() -> Form:
    result = VectorType(types.int32, len(vectors.tile_zeros()))
    return result, lambda e: ir.Constant(e.machine_type(result), None)
