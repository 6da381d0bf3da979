"""A quicker way for Numba to compile our code. Check it before allowing a newer Numba.

A *fragment* is an `@inline` function or a `@record` method, for one mix of argument types. Numba
would give each a dispatcher, optimize it fully and make machine code for it, at every level of
nesting. Here each is translated once, and is optimized only as a part of a kernel.
"""

import functools
import inspect
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding
from llvmlite.ir import ArrayType
from numba.core import cgutils, ir, typed_passes, types, untyped_passes
from numba.core.callwrapper import PyCallWrapper
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from nearspace._jit.lowering import REPLACED
from nearspace._jit.registry import DECLARED, INLINED, methods

_TAUGHT: set[Any] = set()
_ARRAY_WORDS = 5 + 2 * 64  # Numba's description of an array, with NumPy's most axes
_PASSES = {  # our own code has no closures, array expressions or reference counts
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
}


class Pipeline(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[PassManager]:
        state, passes = self.state, PassManager("nearspace")
        ours = state.func_id.modname.startswith("nearspace.")
        state.typingctx, state.type_annotation = _CachedTyping(REPLACED if ours else {}), None
        if state.library is None:
            state.library = _KernelLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        for each, _ in super().define_pipelines()[0].passes:
            if each in _PASSES or not ours:
                passes.add_pass(_Lowering if each is typed_passes.NativeLowering else each)
        passes.finalize()
        return [passes]


class _CachedTyping:
    """Numba's typing context, which is asked about the same few operators thousands of times."""

    def __init__(self, replaced: dict[Any, Any]) -> None:
        self._replaced = {id(builtin): ours for builtin, ours in replaced.items()}

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_value_type(self, value: Any) -> Any:
        return cpu_target.typing_context.resolve_value_type(self._replaced.get(id(value), value))

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        return _resolved(function, tuple(args), **dict(keywords))


@functools.cache
def _resolved(function: Any, args: tuple[Any, ...], /, **keywords: Any) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, args, keywords)


class _Lower(Lower):  # type: ignore[misc]
    def init(self) -> None:
        """What only the first block assigns, as it does the arguments, needs no stack slot."""
        super().init()
        names = (each.target.name for each in self.blocks[self.firstblk].find_insts(ir.Assign))
        self._singly_assigned_vars |= {n for n in names if len(self.func_ir._definitions[n]) == 1}
        if isinstance(self.library, _FragmentLibrary):
            self.fndesc.argtypes = tuple(map(_Whole, self.fndesc.argtypes))

    def create_cpython_wrapper(self, release_gil: bool) -> None:
        module = self.context.create_module("wrapper")
        callee = self.context.declare_function(module, self.fndesc)
        _Wrapper(self.context, module, callee, self.fndesc, self.env, None, release_gil).build()
        self.library.add_ir_module(module)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "nearspace_lowering", _Lower


class _Whole(types.Type):  # type: ignore[misc]
    """An argument as one value. Numba would pass a record as hundreds of numbers."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        super().__init__(f"whole({inner._code})")


@register_model(_Whole)
class _WholeModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, whole: _Whole) -> None:
        super().__init__(manager, whole, manager.lookup(whole.inner).get_value_type())


class _Wrapper(PyCallWrapper):  # type: ignore[misc]
    """A kernel's entry from Python. It checks no types, since `Kernel` chose it by them."""

    def build_wrapper(self, api: Any, builder: Any, closure: Any, args: Any, _: Any) -> None:
        context, result_type, kinds = self.context, self.fndesc.restype, self.fndesc.argtypes
        array = cgutils.alloca_once(builder, ArrayType(cgutils.intp_t, _ARRAY_WORDS))

        def fields(kinds: Any, items: Any) -> list[Any]:
            return [native(kind, api.tuple_getitem(items, i)) for i, kind in enumerate(kinds)]

        def native(kind: Any, item: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, fields(kind, item))
            if not isinstance(kind, types.Array):
                return api.to_native_value(kind, item).value
            api.numba_array_adaptor(item, builder.bitcast(array, api.voidptr))
            return builder.load(builder.bitcast(array, context.get_value_type(kind).as_pointer()))

        values = fields(kinds, args)
        with builder.if_then(api.c_api_error()):  # an integer was too large
            builder.ret(api.get_null_object())
        thread = api.save_thread()
        call = context.call_conv.call_function
        status, result = call(builder, self.func, result_type, kinds, values, ["noinline"])
        api.restore_thread(thread)
        with builder.if_then(status.is_ok):
            builder.ret(api.from_native_return(result_type, result, None))
        context.call_conv.raise_error(builder, api, status)
        builder.ret(api.get_null_object())


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A kernel with one copy of each fragment that it reaches, optimized all together."""

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            for callee in getattr(library, "callees", ()):
                self.add_linking_library(callee)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes = binding.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()  # so that each fragment is small before it is copied
        passes.add_simplify_cfg_pass()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        tuning = binding.create_pipeline_tuning_options(0)
        passes.run(self._final_module, binding.create_pass_builder(self._codegen._tm, tuning))
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _FragmentLibrary(_KernelLibrary):
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.callees: list[Any] = []

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def finalize(self) -> None:
        self._finalized = True


@functools.cache
def _fragment(function: FunctionType, args: tuple[Any, ...]) -> Any:
    flags, target = Flags(), cpu_target.target_context
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", True
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    library = _FragmentLibrary(target.codegen(), function.__qualname__)
    typing = cpu_target.typing_context
    return compile_extra(typing, target, function, args, None, flags, {}, library, Pipeline)


@functools.cache
def _template(function: FunctionType) -> type:
    """What types a call of this function. Its lowering is registered too."""
    parameters = inspect.signature(function)

    class Call(templates.AbstractTemplate):  # type: ignore[misc]
        key, this = function, None  # Numba sets `this` in a subclass for each bound method

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            args = args if self.this is None else (self.this, *args)
            given = parameters.bind(*args, **keywords).arguments
            plain = tuple(
                types.unliteral(given[name]) if name in given else numba.typeof(each.default)
                for name, each in parameters.parameters.items()
            )
            called = _fragment(function, plain).signature.replace(pysig=parameters)
            return called if self.this is None else called.as_method()

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = _fragment(function, tuple(signature.args))
        context.add_linking_libs([callee.library])
        declared = context.declare_function(builder.module, callee.fndesc)
        result = cgutils.alloca_once(builder, declared.args[0].type.pointee)
        exception = builder.function.args[1]  # the callee describes one where we would
        status = builder.call(declared, [result, exception, *values])
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            builder.ret(status)
        return context.get_returned_value(builder, signature.return_type, builder.load(result))

    return Call


def declare_new() -> None:
    """Teach Numba the `@inline` functions that it does not know yet."""
    for function in set(INLINED) - _TAUGHT:
        templates.infer_global(function, types.Function(_template(function)))
        _TAUGHT.add(function)


@templates.infer_getattr
class _RecordMethods(templates.AttributeTemplate):  # type: ignore[misc]
    """`overload_method` would give all methods of one name the same parameters."""

    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        function = methods(owner.instance_class).get(name)
        return types.BoundFunction(_template(function), owner) if function in DECLARED else None
