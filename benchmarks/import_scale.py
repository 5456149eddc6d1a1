"""Times import, diff and history on 20,000 cases.

cmake --build BUILD --target assay make_large_run
python benchmarks/import_scale.py BUILD
"""

import random
import shutil
from itertools import product
from pathlib import Path

from report_scale import large_run, measure

SUITES = ("timm_models", "torchbench", "huggingface", "timm_models")
DTYPES = ("float32", "float16", "bfloat16", "amp_bf16", "amp_fp16")
MODELS_PER_SCENARIO = 500
HEADER = "dev,name,batch_size,accuracy,calls_captured,unique_graphs,graph_breaks,compilation_latency"
RMSE = "RMSE (res-fp64): 0.00200, (ref-fp64): 0.00010 and shape=torch.Size([8, 1000]). tol: 0.001000"


def write_sources(folder: Path) -> dict[str, Path]:
    """The same cases, a tenth of them failing, as one concatenated CSV, one log and one report."""
    texts: dict[str, list[str]] = {"all.csv": [], "all.log": [], "report.txt": []}
    draw = random.Random(0)
    for (part, suite), dtype, mode in product(enumerate(SUITES), DTYPES, ("inference", "training")):
        name = f"inductor_{suite}_{dtype}_{mode}_xpu_accuracy.csv"
        flags = (
            f"--amp --amp-dtype {'bfloat16' if 'bf' in dtype else 'float16'}"
            if "amp" in dtype
            else f"--{dtype}"
        )
        rows = [
            (f"net_{part}_{i}", "fail_accuracy" if draw.random() < 0.1 else "pass")
            for i in range(MODELS_PER_SCENARIO)
        ]
        texts["all.csv"] += [
            f"{HEADER},{name}",
            *(f"xpu,{m},8,{s},412,2,0,31.250000,{name}" for m, s in rows),
        ]
        texts["all.log"].append(f"python {suite}.py --accuracy -d xpu --{mode} {flags}")
        for model, status in rows:
            texts["all.log"] += [
                "loading model: 0it [00:01, ?it/s]",
                f"xpu  {'train' if mode == 'training' else 'eval'} {model}",
            ]
            texts["all.log"] += [status] if status == "pass" else [RMSE, status]
        texts["report.txt"] += [f"{suite} {dtype} {mode}:", *(f"{model}  {status}" for model, status in rows)]
    for name, lines in texts.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return {name: folder / name for name in texts}


def main() -> None:
    with large_run(__doc__) as (assay, audited, scratch):
        imported = scratch / "imported"

        def show(label: str, *arguments: str | Path) -> None:
            samples = []
            for _ in range(3):
                if arguments[0] == "import":
                    shutil.rmtree(imported, ignore_errors=True)
                samples.append(measure([str(assay), *map(str, arguments)], scratch / "out"))
            wall, cpu, peak = min(samples)
            print(f"{label:24}{wall:8.2f}{cpu:8.2f}{peak:9.0f}")

        print(f"{'':24}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}   (best of 3)")
        for label, source in write_sources(scratch).items():
            show(f"import {label}", "import", source, "--out", imported)
        show("diff, imported", "diff", imported, imported, "--format", "json")
        show("diff, audited", "diff", audited, audited, "--format", "json")
        show("history of 3, imported", "history", imported, imported, imported)


if __name__ == "__main__":
    main()
