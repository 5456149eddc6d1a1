"""The fuzz suite. The native generator writes each program as a model file."""

import linecache
import sys
from types import ModuleType

from assay import _native
from assay.models.losses import mean_of_all
from assay.models.placement import as_arguments, place_inputs
from assay.models.recipe import Request
from assay.subject import Instance, Subject


def load(request: Request) -> Subject:
    # Dynamo looks a function's module up by name, and findings name lines of the file that the run keeps.
    name, source = f"fuzz_{request.model.replace('-', '_')}", _native.fuzz_source(request.model)
    file = f"{name}/program.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, file, "exec"), vars(module))

    def instance(seed: int) -> Instance:
        program, inputs = module.build()
        return Instance(program, *place_inputs(as_arguments(inputs), request))

    return Subject(instance, mean_of_all)
