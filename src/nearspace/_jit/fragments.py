"""Compile a function that is only ever inlined no further than its callers need.

Numba would optimize each one fully and make machine code for it, again at every level of nesting.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class FragmentCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _Fragment(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class _Fragment(JITCodeLibrary):  # type: ignore[misc]
    """Code that is linked into kernels, and never run by itself."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Only enough to keep it small, since it may be copied many times."""
        passes = binding.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
        tuning = binding.create_pipeline_tuning_options(0)
        passes.run(self._final_module, binding.create_pass_builder(self._codegen._tm, tuning))

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0
