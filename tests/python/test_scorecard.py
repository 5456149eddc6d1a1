"""A slice of the scorecard, with a planted fault for each side and stage."""

import subprocess
import sys
from pathlib import Path

SCORECARD = Path(__file__).parents[2] / "benchmarks" / "scorecard.py"
SLICE = [
    "gelu_is_tanh_gelu",
    "layer_norm_bias_gradient_skips_tail",
    "rsqrt_gain",
    "decomposed_layer_norm_epsilon",
    "pass_reverses_concatenation",
]


def test_each_planted_fault_is_caught_with_its_culprit_first(tmp_path):
    options = ["--part", "planted", "-k", "|".join(SLICE), "-j", "2", "--out", tmp_path]
    ran = subprocess.run([sys.executable, SCORECARD, *options], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    everyone = f"{len(SLICE)} (100%)"
    assert f"| {everyone} | {everyone} | {everyone} | {everyone} |\n" in ran.stdout, ran.stdout
