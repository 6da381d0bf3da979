"""Teach Numba the `@inline` functions and the methods of `@record` classes."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba.core import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, overload

from nearspace._jit import registry
from nearspace._jit.fragments import FragmentCompiler

DECLARED: set[Any] = set()
_OPTIONS = {
    "forceinline": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": FragmentCompiler,
}


def declare_new() -> None:
    members = (member for cls in registry.RECORDS for member in _methods(cls).values())
    known: set[Any] = {*registry.INLINED, *members}
    for function in known - DECLARED:
        DECLARED.add(function)
        overload(function, strict=False, jit_options=_OPTIONS)(_always(function))
    DECLARED.update(registry.RECORDS)


def _always(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *args: function)


def _methods(cls: type) -> dict[str, FunctionType]:
    public = ((name, member) for name, member in vars(cls).items() if name[0] != "_")
    return {name: member for name, member in public if isinstance(member, FunctionType)}


@infer_getattr
class _RecordMethods(AttributeTemplate):  # type: ignore[misc]
    """`overload_method` would give all methods of one name the same parameters."""

    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        function = _methods(owner.instance_class).get(name)
        return types.BoundFunction(_bound(function), owner) if function in DECLARED else None


@functools.cache
def _bound(function: FunctionType) -> Any:
    class Bound(AbstractTemplate):  # type: ignore[misc]
        key = ("method", function)

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            callee = self.context.resolve_value_type(function)
            plain = (self.this, *map(types.unliteral, args))
            return callee.get_call_type(self.context, plain, keywords).as_method()

    @lower_builtin(Bound.key, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = context.typing_context.resolve_value_type(function)
        called = callee.get_call_type(context.typing_context, signature.args, {})
        implementation = context.get_function(callee, called)
        context.add_linking_libs(getattr(implementation, "libs", ()))
        return implementation(builder, values)

    return Bound
