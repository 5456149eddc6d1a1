"""Python imports this as it starts. It has Assay join the process as soon as that imports PyTorch."""

import atexit
import importlib.machinery
import importlib.util
import json
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def run_module(spec):
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def borrow_package(home_python):
    """From the environment that holds the executable, since this Python need not have Assay installed."""
    import subprocess

    ask = "import assay, json; print(json.dumps([assay.__file__, *assay.__path__]))"
    answer = subprocess.run([home_python, "-I", "-c", ask], stdin=subprocess.DEVNULL, capture_output=True)
    if answer.returncode == 0:
        file, *folders = json.loads(answer.stdout.splitlines()[-1])
        run_module(importlib.util.spec_from_file_location("assay", file, submodule_search_locations=folders))


def join(job):
    if os.path.dirname(job["home_python"]) != os.path.dirname(sys.executable):
        borrow_package(job["home_python"])
    from assay.worker.joining import join_when_torch_is_imported

    join_when_torch_is_imported(job)


def refuse_if_it_mattered(job, error):
    if "torch" in sys.modules:
        with open(os.path.join(job["folder"], "refusal.txt"), "w") as file:
            file.write(f"{sys.executable} cannot load Assay's package ({error}); install torch-assay there")


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
with open(os.path.join(HERE, "request.json"), "rb") as request:
    job = json.load(request)
try:
    join(job)
except Exception as error:
    atexit.register(refuse_if_it_mattered, job, error)
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden:
    run_module(hidden)
