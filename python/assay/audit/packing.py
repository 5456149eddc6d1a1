"""Compiles many small programs ahead of their audits, so that their kernels are built together.

Each keeps its own graphs, and so gets the code and the verdict that it would get alone.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from assay._native import CaseRequest, Settings
from assay.adapter.compiler import Compiler, Patches
from assay.adapter.kernel_packs import FOR_PACKING, Kernel, KernelPack, compiled_code_kept, drop_compiled_code
from assay.adapter.private_names import missing_among
from assay.adapter.stages import FINAL, Stage
from assay.audit.step import Step


def gains_from_packing(request: CaseRequest) -> bool:
    """Only Inductor's C++ has a compiler whose start-up can be shared."""
    settings = request.settings
    is_cpp = request.key.device == "cpu" and settings.backend == "inductor" and not settings.export_mode
    return is_cpp and settings.checks != ["ops"] and not missing_among(FOR_PACKING)


@dataclass
class _Rehearsed:
    compiler: Compiler
    kernels: list[Kernel]


class Pack:
    """Programs are known by any key. No two may share the code object of their `forward`."""

    def __init__(self, patches: Patches) -> None:
        self.patches = patches
        self._kernels = KernelPack()
        self._rehearsed: dict[Hashable, _Rehearsed] = {}

    def rehearse(self, key: Hashable, steps: Sequence[Step], settings: Settings) -> None:
        """Runs the steps with an interpreter in place of their kernels, so that every graph gets compiled."""
        compiler = Compiler(settings, self.patches)
        with self._kernels.collecting() as kernels, compiled_code_kept(), compiler.installed():
            try:
                with compiler.as_of(Stage(FINAL), lambda node: None):
                    for step in steps:
                        replace(step).run(step.prepare(), compiler)
            except Exception:  # its audit compiles it again, and reports what is really wrong
                return
            # After a graph break, Dynamo also keeps code on library functions that other programs call.
            is_whole = not compiler.counters()["graph_breaks"] and len(compiler.regions) > 0
            if is_whole and not compiler.why_kernels_are_hidden():
                self._rehearsed[key] = _Rehearsed(compiler, kernels)

    def build(self) -> None:
        self._kernels.build()
        self._rehearsed = {
            key: one for key, one in self._rehearsed.items() if all(kernel.library for kernel in one.kernels)
        }

    def is_ready(self, key: Hashable) -> bool:
        """Audit these first. Compiling any other program drops their code, which is then compiled again."""
        return key in self._rehearsed

    def code_with(self, patches: Patches, step: Step, settings: Settings) -> set[str] | None:
        """Compiles and runs the step again, and leaves the other programs ready. None if that fails."""
        compiler = Compiler(settings, patches)
        kernels = nullcontext() if patches is Patches.NONE else self._kernels.serving()
        try:
            with kernels, compiled_code_kept(), compiler.installed():
                step.run(step.prepare(), compiler)
        except Exception:
            return None
        return compiler.code()

    @contextmanager
    def compiler_for(self, key: Hashable, settings: Settings) -> Iterator[Compiler]:
        """Installed."""
        ready = self._rehearsed.pop(key, None)
        compiler = ready.compiler if ready else Compiler(settings, self.patches)
        if not ready:
            self._rehearsed.clear()
        with self._kernels.serving(), compiled_code_kept() if ready else nullcontext(), compiler.installed():
            yield compiler
        if ready and not self._rehearsed:
            drop_compiled_code()
