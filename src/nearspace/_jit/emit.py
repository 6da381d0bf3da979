"""The vector type, and the means to give a Python function a machine form."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

# Given argument types: the result type and a function (Emitter, *values) that emits the code.
Form: TypeAlias = tuple[Any, Callable[..., Any]] | None
Definition: TypeAlias = Callable[..., Form]
INT32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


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
