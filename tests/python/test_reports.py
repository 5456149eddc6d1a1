"""`assay report` and `assay explain`, on a stored run of format version 1."""

import csv
import html
import io
import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

FIXTURE = Path(__file__).parents[1] / "fixtures" / "run_v1.sql"
BATCH_NORM, MEAN, CRASH = "C187664", "C821090", "C735032"
BATCH_NORM_CLAIM = "eager native_batch_norm is wrong in bfloat16 when H*W is not a multiple of 4"
AWKWARD = '=1+1 </script><img src=x onerror="document.title=1"> | ``` ]]> &amp;'
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


def edit(run, sql, *values):
    with closing(sqlite3.connect(run / "run.sqlite")) as database, database:
        database.execute(sql, values)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text)


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "my run"
    folder.mkdir()
    with closing(sqlite3.connect(folder / "run.sqlite")) as database:
        database.executescript(FIXTURE.read_text())
    write(folder / "evidence/pool_net/1/kernel.txt", b"void kernel() {\n    out[0] = sum / 48;\n}\n")
    write(folder / "evidence/pool_net/1/graph.txt", b"mean = aten.mean(relu)\n")
    write(folder / "logs/pool_net.log", b"(I): Detected 64 spills\nnet_0 debug trace: /scratch/trace.0\n")
    write(folder / "logs/broken_net.log", b"Traceback \xff\x1b[2J\n  in forward\n")
    return folder


@pytest.fixture
def awkward_run(run):
    edit(
        run,
        "UPDATE cases SET model = ?, result = json_set(result, '$.error', ?) WHERE model = 'broken_net'",
        AWKWARD,
        f"Error: \x1b[31m\x01{AWKWARD}",
    )
    return run


def test_json_has_the_promised_fields(assay, run):
    report = assay.report(run)
    assert (report["format"], report["environment"]["torch"]) == (1, "2.13.0")
    promised = {
        "suite": "timm",
        "model": "small_net",
        "dtype": "bfloat16",
        "mode": "inference",
        "device": "cpu",
        "status": "fail_accuracy",
        "upstream_status": "pass",
        "seconds": 11,
        "coverage": {"ops": {"judged": 10, "total": 10}, "kernels": {"judged": 4, "total": 4}},
    }
    assert promised.items() <= report["cases"][1].items()
    promised = {
        "grade": "wrong",
        "side": "eager",
        "stage": "op",
        "ops": ["aten.native_batch_norm"],
        "kernel": None,
        "module": "blocks.4.bn1",
        "source": "norm.py:115",
        "score": 150,
        "cause": BATCH_NORM,
    }
    assert promised.items() <= report["cases"][1]["findings"][0].items()
    never_run = report["cases"][6]
    assert (never_run["upstream_status"], never_run["coverage"]["kernels"]["total"]) == (None, 0)
    causes = [(cause["grade"], cause["cases"]) for cause in report["causes"]]
    assert causes == [("wrong", [2, 3]), ("wrong", [1]), ("error", [5]), ("imprecise", [4])]
    assert report["causes"][1]["title"] == f"{BATCH_NORM_CLAIM}: 1 of 7 cases"


def test_the_summary_gives_commands_that_work_as_printed(assay, run):
    text = assay("report", run).stdout
    assert "7 cases: 2 pass, 3 fail_accuracy, 1 fail_to_run, 1 not_run" in text
    assert "--weights random --preload '/faults/my fault.py'" in text
    assert "\x1b" not in text
    command = shlex.split(re.search(r"^explain +assay (.*)", text, re.MULTILINE)[1])
    assert assay(*command).stdout.startswith(MEAN)


@pytest.mark.parametrize("label", ["re-run", "or all"])
def test_a_printed_run_command_repeats_the_settings(assay, fake_python, tmp_path, label):
    (tmp_path / "my model.py").write_text("def result(request):\n    return {'status': 'fail_accuracy'}\n")
    flags = shlex.split(
        "--dtype float32,float16 --mode training --checks ops,kernels --batch-size 3 --weights random"
        " --seed 5 --seeds 2 --oracle cpu --optimizer sgd --iterations 2 --dynamic batch"
        " --compile-mode max-autotune"
        " --channels-last --eval-mode --tf32 --cudagraphs --fullgraph -c a=1 --env OMP_NUM_THREADS=3"
    )
    first = assay("run", "my model.py", "--python", fake_python, *flags, "--out", "first", code=1)
    command = shlex.split(re.search(rf"^{label} +assay (.*)", first.stdout, re.MULTILINE)[1])
    assay(*command, "--out", "again", code=1)
    before, after = (assay.report(name)["run"] for name in ("first", "again"))
    assert (after["settings"], after["fingerprint"]) == (before["settings"], before["fingerprint"])


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_declines(assay, run, no_color, coloured):
    reader, terminal = os.openpty()
    assay("report", run, stdout=terminal, env={"TERM": "xterm", "NO_COLOR": no_color})
    assert (b"\x1b[" in os.read(reader, 4096)) == coloured
    os.close(reader)
    os.close(terminal)


def test_markdown_is_a_bug_report(assay, run):
    whole = assay("report", run, "--format", "markdown").stdout
    assert "| timm:small_net | fail_accuracy | inference: bfloat16 | inference: float32 |" in whole
    assert "torch: 2.13.0" in whole
    assert "Failed in every scenario" not in whole, "pool_net did not run in float16"
    edit(run, "DELETE FROM cases WHERE dtype = 'float16'")
    assert "**Failed in every scenario:** timm:pool_net\n" in assay("report", run, "-f", "md").stdout

    one = assay("report", run, "--cause", BATCH_NORM[:3]).stdout
    assert "Fails in bfloat16 (1 of 2). Passes in float32." in one
    assert "assay run timm:small_net --dtype bfloat16" in one
    assert "pool_net" not in one


def test_expectations_set_the_exit_code_and_can_be_updated(assay, run, tmp_path):
    edit(run, "DELETE FROM cases WHERE model != 'small_net'")
    expected = tmp_path / "inductor_timm_models_inference.csv"
    expected.write_text("name,float32,bfloat16\n# a comment\nsmall_net,pass,pass\n")
    text = assay("report", run, "--format", "upstream", "--expect", expected, code=1).stdout
    assert "Real failed models: 1 , [['small_net', 'fail_accuracy']]" in text

    assay("report", run, "--expect", expected, "--update")
    assert expected.read_text() == "name,float32,bfloat16\n# a comment\nsmall_net,pass,fail_accuracy\n"
    suites = ElementTree.fromstring(assay("report", run, "--format", "junit", "--expect", expected).stdout)
    assert (suites.get("failures"), len(suites.findall(".//skipped"))) == ("0", 1)


def test_junit_and_csv_keep_text_as_text(assay, awkward_run, tmp_path):
    assay("report", awkward_run, "-o", "out/results.xml")
    suites = ElementTree.parse(tmp_path / "out/results.xml").getroot()
    assert [suites.get(count) for count in ("tests", "failures", "errors")] == ["7", "3", "2"]
    assert AWKWARD in [case.get("name") for case in suites.iter("testcase")]

    rows = list(csv.DictReader(io.StringIO(assay("report", awkward_run, "--format", "csv").stdout)))
    assert (rows[1]["op"], rows[1]["causes"]) == ("aten.native_batch_norm", BATCH_NORM)
    assert (rows[5]["model"], rows[5]["error"]) == (f"'{AWKWARD}", f"Error: {AWKWARD}")


def test_explain_shows_the_kernel_the_graph_and_the_compilers_notes(assay, run):
    text = assay("explain", run, MEAN[:3].lower()).stdout
    for part in ("      out[0] = sum / 48;", "aten.mean(relu)", "Detected 64 spills", "/scratch/trace.0"):
        assert part in text
    text = assay("explain", run, "small_net").stdout
    for part in ("strides (12544, 49, 7, 1)", "expected 0.5  observed -1.25", "every 4th index of axis 1"):
        assert part in text
    text = assay("explain", run, CRASH).stdout
    assert "in forward" in text
    assert "\x1b" not in text
    text = assay("explain", run).stdout  # of which the one case that upstream fails has an unchecked op
    assert "did not judge enough of it" in text and "is rounding" not in text


def test_explain_reads_nothing_outside_the_run(assay, run, tmp_path):
    write(tmp_path / "private.txt", b"not part of the run")
    kernel = run / "evidence/pool_net/1/kernel.txt"
    kernel.unlink()
    kernel.symlink_to(tmp_path / "private.txt")
    edit(run, "UPDATE cases SET result = json_set(result, '$.log', '../private.txt')")
    assert "not part of the run" not in assay("explain", run).stdout


def test_bad_input_gets_one_line(assay, run):
    assert "did you mean 'junit'" in assay.refuses("report", run, "--format", "junt")
    assert "no such folder" in assay.refuses("report", "absent")
    assert "the run itself" in assay.refuses("report", run, "-o", run / "run.sqlite")
    assert "did you mean 'small_net'" in assay.refuses("explain", run, "smal_net")
    assert BATCH_NORM in assay.refuses("explain", run, "C0")


@pytest.mark.parametrize("read_only", [False, True])
def test_a_write_cut_short_is_rolled_back(assay, run, read_only):
    killed_writer = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA cache_size = 1")
database.execute("UPDATE cases SET result = zeroblob(100000)")
os.kill(os.getpid(), 9)"""
    subprocess.run([sys.executable, "-S", "-c", killed_writer, run / "run.sqlite"], check=False)
    assert (run / "run.sqlite-journal").exists()
    command = [assay.program, "report", run, "--format", "json"]
    if read_only:
        for path in [run, *run.glob("run.*")]:
            path.chmod(0o555)
        if os.getuid() == 0:  # root may write to anything, unless it gives that up
            command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report["statuses"]["fail_accuracy"] == 3
    assert (run / "run.sqlite-journal").exists() == read_only
    run.chmod(0o755)


HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const modelsAfter = (id, value) => {
  const input = document.getElementById(id);
  input.value = value;
  input.dispatchEvent(new Event("input"));
  return texts("#grid tbody th");
};
"""
USE_THE_PAGE = """
const seen = { causes: texts(".cause h3"), images: all("img").length };
all('[data-case="1"]')[0].click();
seen.bars = all("#detail .plot rect").map((bar) => bar.getAttribute("class"));
seen.mapCells = all("#detail .map rect").length;
seen.searched = modelsAfter("search", "POOL");
modelsAfter("search", "");
seen.crashed = modelsAfter("status", "=fail_to_run");
modelsAfter("status", "");
all(".cause button")[1].click();
seen.ofCause = texts("#grid tbody th");
"""
USE_THE_OPS_GRID = """
const rowsOf = (selector) => all(selector).map((row) => [...row.children].map((cell) => cell.textContent));
const seen = { heading: rowsOf("#grid thead tr"), rows: rowsOf("#grid tbody tr"), images: all("img").length };
seen.toDo = all("#todo details").map((fold) => [...fold.children].map((part) => part.textContent));
all("#todo button")[0].click();
seen.detail = texts("#detail")[0];
seen.lacking = modelsAfter("status", "lacks");
"""
SHOW_WHAT_WAS_SEEN = """
document.body.innerHTML = "<pre id=seen></pre>";
document.getElementById("seen").textContent = JSON.stringify(seen);
"""


def seen_in_a_browser(page, script, folder):
    """What the script leaves in `seen`."""
    (folder / "page.html").write_text(f"{page}<script>{HELPERS}{script}{SHOW_WHAT_WAS_SEEN}</script>")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    command = [CHROMIUM, *flags, (folder / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    return json.loads(html.unescape(re.search(r'<pre id="seen">(.*)</pre>', dom)[1]))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_html_page_works_in_a_browser(assay, awkward_run, tmp_path):
    page = assay("report", awkward_run, "--format", "html").stdout
    assert not re.search(r"(src|href)=[\"']|url\(|@import", page), "it must need no other file"
    seen = seen_in_a_browser(page, USE_THE_PAGE, tmp_path)

    assert BATCH_NORM_CLAIM in seen["causes"][1]
    assert (seen["images"], seen["crashed"]) == (0, [f"timm:{AWKWARD}"])
    assert (seen["bars"], seen["mapCells"]) == ([""] * 8 + ["wrong"] * 2, 4)
    assert (seen["searched"], seen["ofCause"]) == (["timm:pool_net"], ["timm:small_net"])


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_ops_suite_gets_a_grid_by_dtype_and_a_list_to_do(assay, run, tmp_path):
    lacking = {"counters": {"samples_unimplemented": 2}, "notes": [AWKWARD]}
    results = {
        ("fft", "int8", "inference"): {"status": "skipped", "notes": ["OpInfo does not list it."]},
        ("fft", "float32", "training"): {"status": "skipped", **lacking},
        ("sort", "float32", "training"): {"status": "pass", **lacking},
        ("sort", "int8", "training"): {"status": "timeout"},
    }
    ops = ["fft", "sort", *(f"op{n}" for n in range(98))]
    keys = [
        (op, dtype, mode) for op in ops for mode in ("inference", "training") for dtype in ("float32", "int8")
    ]
    with closing(sqlite3.connect(run / "run.sqlite")) as database, database:
        database.executescript(
            "DELETE FROM cases; DELETE FROM calls; DELETE FROM digests; DELETE FROM settings"
        )
        rows = [(*key, json.dumps(results.get(key, {"status": "pass"}))) for key in keys]
        database.executemany("INSERT INTO cases VALUES (NULL, 'ops', ?, ?, ?, 'xpu', ?)", rows)
    seen = seen_in_a_browser(assay("report", run, "--format", "html").stdout, USE_THE_OPS_GRID, tmp_path)

    assert seen["heading"] == [
        ["", "float32", "int8"],
        ["", *["inference xpu", "training xpu"] * 2],
        ["✓ pass", "100", "99", "99", "99"],
        ["! no verdict", "", "", "", "1"],
        ["○ not implemented", "", "1", "", ""],
        ["\N{EN DASH} not run", "", "", "1", ""],
    ]
    assert len(seen["rows"]) == 100
    assert seen["rows"][:2] == [["op:fft", "✓", "○", "\N{EN DASH}", "✓"], ["op:sort", "✓", "✓", "✓", "!"]]
    assert seen["toDo"] == [["float32 training xpu: 2 of 100 ops", "op:fft", "op:sort (in part)"]]
    assert AWKWARD in seen["detail"] and not seen["images"]
    assert seen["lacking"] == ["op:fft", "op:sort"]
