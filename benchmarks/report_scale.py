"""Times every report format on a run of 20,000 audited cases.

cmake --build BUILD --target assay make_large_run
python benchmarks/report_scale.py BUILD
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FORMATS = ("text", "json", "markdown", "html", "junit", "csv", "upstream")


def measure(command: list[str], output: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak resident megabytes."""
    with output.open("wb") as file:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file).pid, 0)
    if status != 0:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


@contextmanager
def large_run(description: str | None) -> Iterator[tuple[Path, Path, Path]]:
    """From the command line: the executable, the audited run and a scratch folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("build", type=Path, help="an optimised build folder")
    parser.add_argument("--run", type=Path, help="keep the run here, or use the one that is here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = options.run or Path(scratch, "run")
        if not run.exists():
            subprocess.run([options.build / "make_large_run", run], check=True)
        yield options.build / "assay", run, Path(scratch)


def main() -> None:
    with large_run(__doc__) as (assay, run, scratch):
        output = scratch / "report"
        print(f"{'format':10}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'output MB':>11}   (best of 3)")
        for name in FORMATS:
            command = [str(assay), "report", str(run), "--format", name]
            wall, cpu, peak = min(measure(command, output) for _ in range(3))
            print(f"{name:10}{wall:8.2f}{cpu:8.2f}{peak:9.0f}{output.stat().st_size / 1e6:11.1f}")


if __name__ == "__main__":
    main()
