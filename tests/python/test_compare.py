"""`assay compare` on files that NumPy and safetensors wrote."""

import json

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from safetensors.torch import save_file as save_torch_file


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def verdicts(assay, *arguments, code):
    report = json.loads(assay("compare", *arguments, "--format", "json", code=code).stdout)
    assert report["status"] == ["pass", "fail_accuracy"][code]
    return {tensor["name"]: tensor for tensor in report["tensors"]}


def compare_arrays(assay, *arrays, code):
    names = ["got.npy", "reference.npy", "baseline.npy"][: len(arrays)]
    for name, array in zip(names, arrays, strict=True):
        np.save(assay.folder / name, array)
    baseline = ["--baseline", names[2]] if len(arrays) == 3 else []
    return verdicts(assay, *names[:2], *baseline, code=code)["reference"]


def test_correct_rounding_passes_in_every_dtype(assay):
    exact = torch.from_numpy(normal(50, 40))
    dtypes = [
        torch.float64,
        torch.float32,
        torch.float16,
        torch.bfloat16,
        torch.float8_e4m3fn,
        torch.float8_e5m2,
    ]
    save_torch_file({str(d): exact.to(d) for d in dtypes}, assay.folder / "rounded.safetensors")
    save_torch_file({str(d): exact.clone() for d in dtypes}, assay.folder / "exact.safetensors")
    for pair in (["rounded.safetensors", "exact.safetensors"], ["exact.safetensors", "rounded.safetensors"]):
        assert [t["status"] for t in verdicts(assay, *pair, code=0).values()] == ["pass"] * len(dtypes)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_real_matrix_product_passes_and_a_small_gain_does_not(assay, dtype):
    a, b = (
        normal(*shape, seed=shape[0]).astype(dtype).astype(np.float32) for shape in [(64, 768), (768, 64)]
    )
    exact = a.astype(np.float64) @ b
    compare_arrays(assay, (a @ b).astype(dtype), exact, code=0)
    compare_arrays(assay, (a @ b * 1.002).astype(dtype), exact, code=1)


@pytest.mark.parametrize("order", ["C", "F"])
def test_locates_one_wrong_element_in_a_tensor_of_several_slabs(assay, order):
    reference = np.resize(normal(1009).astype(np.float16), (3, 3001, 1000))
    got = reference.copy(order=order)
    got[2, 2999, 7] = 50
    assert compare_arrays(assay, got, reference, code=1)["worst"]["index"] == [2, 2999, 7]


def test_nan_must_be_where_the_reference_has_it(assay):
    reference = np.array([1, np.nan, np.inf, 1e6])
    compare_arrays(assay, np.array([1, np.nan, np.inf, np.inf], np.float16), reference, code=0)
    wrong = compare_arrays(assay, np.array([np.nan, np.nan, np.inf, 1e6]), reference, code=1)
    assert wrong["worst"] == {"index": [0], "got": "nan", "reference": "1"}


def test_integers_are_compared_exactly_and_by_value(assay):
    compare_arrays(assay, np.array([-1, 0, 5], np.int32), np.array([-1, 0, 5]), code=0)
    compare_arrays(assay, np.array([255], np.uint8), np.array([-1], np.int8), code=1)
    compare_arrays(assay, np.array([2**60 + 1]), np.array([2**60]), code=1)
    compare_arrays(assay, np.array([True, False]), np.array([True, True]), code=1)


def test_complex_numbers_and_scalars(assay):
    values = normal(4, 5) + 1j * normal(4, 5, seed=1)
    compare_arrays(assay, np.asfortranarray(values.astype(np.complex64)), values, code=0)
    compare_arrays(assay, values.conj(), values, code=1)
    compare_arrays(assay, np.float32(0.1), np.float64(0.1), code=0)


def test_a_baseline_widens_the_envelope_by_its_own_error(assay):
    exact = normal(100, 100)

    def off_by(error, seed):
        return (exact + error * normal(100, 100, seed=seed)).astype(np.float32)

    compare_arrays(assay, off_by(1e-3, 1), exact, code=1)
    assert compare_arrays(assay, off_by(1e-3, 1), exact, off_by(1e-3, 2), code=0)["upstream_status"] == "pass"
    wrong = compare_arrays(assay, off_by(1e-2, 1), exact.astype(np.float32), off_by(1e-3, 2), code=1)
    assert wrong["upstream_detail"].startswith("RMSE (res-fp64): 0.00")
    leaning = (exact * 1.02).astype(np.float16)
    compare_arrays(assay, leaning, exact, leaning, code=0)


def test_a_baseline_of_nan_excuses_nothing(assay):
    nan = np.full(10, np.nan)
    assert compare_arrays(assay, nan, normal(10), nan, code=1)["status"] == "inconclusive"


def test_matches_folders_shards_and_files_by_name(assay):
    (assay.folder / "got/sub").mkdir(parents=True)
    ones = np.ones(3, np.float32)
    np.save(assay.folder / "got/sub/a.npy", ones)
    save_file({"b": ones, "extra": ones}, assay.folder / "got/shard-1.safetensors")
    save_file(
        {"c": ones[None], "d": ones.astype(np.int32)}, assay.folder / "got/shard-2.safetensors", {"k": "[[["}
    )
    save_file(dict.fromkeys(["sub/a", "b", "c", "d", "lost"], ones), assay.folder / "reference.safetensors")
    statuses = {
        name: t["status"] for name, t in verdicts(assay, "got/", "reference.safetensors", code=1).items()
    }
    assert statuses == {
        "sub/a": "pass",
        "b": "pass",
        "c": "wrong",
        "d": "wrong",
        "lost": "missing",
        "extra": "unchecked",
    }
    assert (
        "6 tensors: 2 pass, 2 wrong, 1 missing, 1 unchecked"
        in assay("compare", "got", "reference.safetensors", code=1).stdout
    )

    save_file({"b": ones}, assay.folder / "got/shard-2.safetensors")
    assert set(verdicts(assay, "got", "got", code=0)) == {"sub/a", "shard-1/b", "shard-1/extra", "shard-2/b"}


def test_comparing_nothing_is_an_error(assay):
    (assay.folder / "empty").mkdir()
    np.save(assay.folder / "none.npy", np.zeros((0, 3)))
    save_file({"weight": np.ones(1)}, assay.folder / "a.safetensors")
    save_file({"module.weight": np.ones(1)}, assay.folder / "b.safetensors")
    assert "holds no tensors" in assay.refuses("compare", "empty", "empty")
    assert "no elements" in assay.refuses("compare", "none.npy", "none.npy")
    assert "'module.weight'" in assay.refuses("compare", "a.safetensors", "b.safetensors")
    assert "no tensor 'weight'" in assay.refuses(
        "compare", "a.safetensors", "a.safetensors", "--baseline", "b.safetensors"
    )
    assert "does not exist" in assay.refuses("compare", "absent.npy", "none.npy")


def test_names_the_file_that_it_cannot_read(assay):
    np.save(assay.folder / "objects.npy", np.array([{}]))
    np.save(assay.folder / "cut.npy", np.ones(9))
    (assay.folder / "cut.npy").write_bytes((assay.folder / "cut.npy").read_bytes()[:-1])
    assert "objects.npy: dtype '|O'" in assay.refuses("compare", "objects.npy", "objects.npy")
    assert "cut.npy: it is truncated" in assay.refuses("compare", "cut.npy", "cut.npy")
