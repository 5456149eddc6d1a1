"""Generated programs are valid, and are what the generator takes them for."""

import hashlib
import random
import re

import pytest
import sympy
import torch

from assay import _native
from assay.adapter.shortcuts import shortcuts

TYPED_LINE = re.compile(r"^( +)(t\d+) = .*  # (torch\.\w+) (\[.*\])$", re.MULTILINE)


def one_more_row(inputs):
    longer = [torch.cat([x, x[:1]]) if x.shape[:1] == inputs[0].shape[:1] else x for x in inputs]
    return [new.detach().requires_grad_(old.requires_grad) for new, old in zip(longer, inputs, strict=True)]


def run(program, inputs):
    roots = [output for output in program(*inputs) if output.requires_grad]
    if roots:
        torch.autograd.backward(roots, [torch.ones_like(root) for root in roots])
    return "training" if roots else "inference"


@pytest.mark.filterwarnings("ignore")
def test_programs_run_in_eager_with_the_dtypes_shapes_and_mode_that_they_state():
    seen, second_calls = [], 0
    for name in map(str, range(1000)):
        case, source = _native.fuzz_case(name, _native.CaseRequest()), _native.fuzz_source(name)
        if "torch.cond" in source or "torch.while_loop" in source:  # which compile even in eager
            continue
        namespace = {"__name__": name, "see": lambda *facts: seen.append(facts)}
        exec(TYPED_LINE.sub(rf"\g<0>\n\1see({name}, \2.dtype, list(\2.shape), \3, \4)", source), namespace)
        assert run(*namespace["build"]()) == case.key.mode, source
        if case.settings.dynamic:
            namespace["see"], second_calls = lambda *facts: None, second_calls + 1
            program, inputs = namespace["build"]()
            run(program, one_more_row(inputs))
    assert len(seen) > 4000 and second_calls > 50
    assert [facts for facts in seen if facts[1:3] != facts[3:]] == []


def test_a_number_means_the_same_program_until_the_version_is_raised():
    """After a change to the generator or to core/variation, raise kGeneratorVersion and renew this digest."""
    sources = "".join(_native.fuzz_source(str(number)) for number in range(300))
    assert hashlib.sha256(sources.encode()).hexdigest()[:16] == "666c0ff156c79eec"


def test_the_shortcut_for_plain_indices_gives_what_sympy_gives():
    dice, (x, y, z) = random.Random(0), sympy.symbols("x y z", integer=True, nonnegative=True)
    factors = [0, 1, -1, 2, 4, 6, -8, 33, 1024]
    indices = [sum(dice.choice(factors) * term for term in (x, y, z, sympy.S.One)) for _ in range(60)]
    indices += [x * y + x * z, x * (y + 1) - x * y, x / 2 + y / 2]
    expected = list(map(sympy.simplify, indices))
    with shortcuts():
        assert [sympy.simplify(index) for index in indices] == expected
