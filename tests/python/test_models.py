"""Loading models, in process."""

import http.server
import json
import subprocess
import sys
import textwrap
import threading

import pytest
import torch

from assay import models
from assay._native import CaseRequest
from assay.errors import BadRequest
from assay.models import calibration, random_weights
from assay.models.draws import Draws


def request(suite, model, dtype="float32", mode="inference", **settings):
    key = {"suite": suite, "model": model, "dtype": dtype, "mode": mode, "device": "cpu"}
    settings = {"weights": "random", "batch_size": 2, **settings}
    return CaseRequest.from_json(json.dumps({"key": key, "settings": settings}))


def file_subject(folder, source, builder="", dtype="as_built", mode="inference", **settings):
    path = folder / "my model.py"
    path.write_text("import torch\n" + textwrap.dedent(source))
    settings = {"batch_size": 0, **settings, "model_file": f"{path}{builder}"}
    return models.load(request("file", "my model.py", dtype, mode, **settings))


def same_state(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def state(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def test_importing_loads_no_model_library():
    check = "import sys, assay.models; assert not {'timm', 'torchvision', 'transformers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_builder_is_seeded_and_called_afresh(tmp_path):
    (tmp_path / "beside_the_model.py").write_text("WIDTH = 3")
    source = """
        import random, numpy
        from beside_the_model import WIDTH
        def make(seed):
            drawn = torch.tensor([random.random(), numpy.random.rand(), seed])
            return torch.nn.Linear(WIDTH, 1).eval(), {"input": drawn}
    """
    subject = file_subject(tmp_path, source, ":make", mode="training")
    first, other, again = subject.instance(4), subject.instance(5), subject.instance(4)
    assert first.module is not again.module and not first.module.training
    assert same_state(state(first.module), state(again.module)) and same_state(first.kwargs, again.kwargs)
    assert (first.kwargs["input"] != other.kwargs["input"]).all() and other.kwargs["input"][2] == 5
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.parametrize(
    ("dtype", "stored"),
    [("as_built", torch.float16), ("bfloat16", torch.bfloat16), ("amp_fp16", torch.float32)],
)
def test_casting_keeps_strides_and_aliasing(tmp_path, dtype, stored):
    source = """
        def build():
            x = torch.arange(24.0).half().view(4, 6)
            return torch.nn.Linear(2, 2).half(), [x[1:, ::2], x.t(), x[0].expand(3, 6), torch.arange(3)]
    """
    module, (sliced, transposed, expanded, indices), _ = file_subject(tmp_path, source, dtype=dtype).instance(
        0
    )
    assert (module.weight.dtype, sliced.dtype, indices.dtype) == (stored, stored, torch.int64)
    assert (sliced.stride(), transposed.stride(), expanded.stride()) == ((6, 2), (1, 6), (0, 1))
    transposed[2, 1] = -1
    assert sliced[0].tolist() == [6, -1, 10]


def test_upstreams_class_form_takes_its_state_from_the_mode(tmp_path):
    source = """
        class Net(torch.nn.Dropout):
            def get_example_inputs(self):
                return (torch.ones(2),)
    """
    for mode in ("inference", "training"):
        module, args, _ = file_subject(tmp_path, source, ":Net", mode=mode).instance(0)
        assert module.training == (mode == "training") and args[0].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def biuld(): pass", "did you mean 'biuld'"),
        ("def build(width): pass", "width"),
        ("def build(): return torch.nn.ReLU()", r"must return \(module, inputs\), not ReLU"),
        ("def build(): return torch.nn.ReLU(), 3", "not int"),
    ],
)
def test_mistakes_in_a_file_are_named(tmp_path, source, message):
    with pytest.raises(BadRequest, match=message):
        file_subject(tmp_path, source).instance(0)


def test_a_file_is_checked_without_running_it(tmp_path):
    path = tmp_path / "m.py"
    path.write_text("raise SystemExit\nfrom elsewhere import build\nsmall = make(1)\n")
    known = [models.is_known("file", f"{path}{suffix}") for suffix in ("", ":small", ":large", "x")]
    assert known == [True, True, False, False]


def test_the_callers_module_and_inputs_never_change():
    module, x = torch.nn.BatchNorm1d(2), torch.randn(4, 4)
    module.derived = module.weight * 2
    before = state(module), x.clone()
    copy, (left, whole), _ = models.from_callable(module, (x[:, ::2], x)).instance(0)
    copy(left).sum().backward()
    whole.zero_()
    assert left.stride() == (4, 2) and not left.any()
    assert same_state(state(module), before[0]) and torch.equal(x, before[1]) and module.weight.grad is None


def test_draws_are_pinned():
    draws = Draws("pinned")
    assert draws.integers((3,), 1000).tolist() == [299, 568, 957]
    assert draws.uniform((2,), 0.02).tolist() == [-0.01836022548377514, 0.008767555467784405]
    assert draws.normal((2,)).tolist() == [0.4929351806640625, 0.3516082763671875]


@pytest.mark.parametrize(
    "draw", [Draws("").normal, Draws("").pixels, lambda shape: Draws("").uniform(shape, 1)]
)
def test_draws_are_standardised(draw):
    deviation, mean = torch.std_mean(draw((50_000,)))
    assert abs(mean) < 0.02 and abs(deviation - 1) < 0.02


def test_weights_keep_the_librarys_scale_whatever_its_method():
    def weights(initialise):
        def construct():
            table = torch.nn.Embedding(100, 100)
            initialise(table.weight.data)
            table.weight.data[0] = 0
            return table

        return random_weights.build(construct, wake=True).weight.detach()

    normal = weights(lambda w: w.normal_(0, 0.05))
    assert not normal[0].any() and abs(normal.std() - 0.05) < 0.002
    assert torch.equal(normal, weights(lambda w: torch.nn.init.trunc_normal_(w, std=0.05)))
    assert torch.equal(normal, weights(lambda w: w.uniform_(-1, 1).erfinv_().mul_(0.1 * 2**0.5).div_(2)))
    assert torch.randn(3).isfinite().all() and torch.empty(3).normal_().isfinite().all()


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "test_nfnet", "test_vit"])
def test_random_models_have_no_dead_part(name):
    module, args, _ = models.load(request("timm", name, mode="training", eval_mode=True)).instance(0)
    output = module(*args)
    output.backward(Draws("").normal(output.shape))
    assert 0.01 < output.std() < 10
    assert [n for n, p in module.named_parameters() if not p.grad.abs().max() > 1e-5] == []


def test_a_suite_model_is_restored_before_each_execution():
    subject = models.load(request("timm", "test_resnet", mode="training", optimizer="sgd", loss="upstream"))
    module, (x,), _ = subject.instance(0)
    before, drawn = state(module), x.clone()
    subject.loss(module(x)).backward()
    torch.optim.SGD(module.parameters(), lr=1).step()
    x.zero_()
    assert not same_state(state(module), before)
    again = subject.instance(0)
    assert again.module is module and same_state(state(module), before) and torch.equal(again.args[0], drawn)
    assert all(parameter.grad is None for parameter in module.parameters())
    assert not torch.equal(subject.instance(1).args[0], drawn)


@pytest.mark.parametrize(("scale", "low", "high"), [(10, 70, 180), (1, 0.7, 1.8)])
def test_calibration_fits_the_activations(scale, low, high):
    norm = torch.nn.Sequential(torch.nn.BatchNorm1d(2))
    calibration.calibrate(norm, lambda: ((Draws("").normal((64, 2)) * scale,), {}))
    assert low < norm[0].running_var[0] < high


def test_settings_shape_the_inputs():
    wanted = request("timm", "TEST_VIT", "bfloat16", batch_size=0, channels_last=True)
    subject = models.load(wanted)
    module, (x,), _ = subject.instance(0)
    assert (x.shape, x.dtype, subject.batch_size, module.training) == (
        (8, 3, 160, 160),
        torch.bfloat16,
        8,
        False,
    )
    assert x.stride(1) == module.patch_embed.proj.weight.stride(1) == 1
    assert models.inputs(wanted, 0, 9)[0][0].shape == (9, 3, 160, 160)


@pytest.mark.parametrize(
    ("suite", "name", "mode", "shape"),
    [
        ("timm", "SelecSls42b", "inference", (1, 3, 224, 224)),
        ("timm", "adv_inception_v3", "inference", (1, 3, 299, 299)),
        ("timm", "dm_nfnet_f0", "inference", (1, 3, 256, 256)),
        ("timm", "dm_nfnet_f0", "training", (1, 3, 192, 192)),
        ("torchbench", "timm_nfnet", "inference", (1, 3, 192, 192)),
        ("torchbench", "hf_GPT2", "inference", (1, 1024)),
        ("huggingface", "DistillGPT2", "training", (1, 512)),
    ],
)
def test_upstreams_names_and_sizes(suite, name, mode, shape):
    args, kwargs = models.inputs(request(suite, name, mode=mode), 0, 1)
    assert models.is_known(suite, name) and (args[0] if args else kwargs["input_ids"]).shape == shape


def test_an_unknown_name_gets_the_nearest():
    assert not models.is_known("timm", "resnet18.no_such_tag")
    with pytest.raises(BadRequest, match="did you mean 'lcnet_050'"):
        models.load(request("timm", "lcnet050"))


def test_torchbench_trains_in_eval_mode():
    subject = models.load(request("torchbench", "squeezenet1_1", mode="training", batch_size=0))
    assert subject.batch_size == 4 and not subject.instance(0).module.training


def test_a_text_model_computes_its_own_loss():
    subject = models.load(request("huggingface", "Speech2Text2ForCausalLM", "float16", batch_size=1))
    module, _, kwargs = subject.instance(0)
    with torch.no_grad():
        assert subject.loss(module(**kwargs)).item() == pytest.approx(9.2, abs=0.5)  # log of 10,000 words


def test_a_failed_download_gives_random_weights_and_a_note(tmp_path, monkeypatch):
    import huggingface_hub

    asked = []

    class Unavailable(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(503)

    with http.server.HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_url", lambda *_: f"http://127.0.0.1:{server.server_port}/"
        )
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        subject = models.load(request("timm", "test_vit", weights="pretrained"))
        server.shutdown()
    assert (subject.weights, len(asked)) == ("random", 1) and "unavailable" in subject.notes[0]


def test_a_torchbench_checkout_supplies_other_models(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    package = tmp_path / "torchbenchmark/models/toy"
    package.mkdir(parents=True)
    source = """
        import torch
        class Model:
            def __init__(self, test, device, batch_size):
                self.x = torch.ones(batch_size, 3, device=device)
            def get_module(self):
                return torch.nn.Linear(3, 1), (self.x,)
    """
    (package / "__init__.py").write_text(textwrap.dedent(source))
    assert models.is_known("torchbench", "toy", str(tmp_path)) and not models.is_known("torchbench", "toy")
    subject = models.load(request("torchbench", "toy", torchbench_dir=str(tmp_path)))
    subject.instance(0).args[0].zero_()
    assert torch.equal(subject.instance(0).args[0], torch.ones(2, 3))
    with pytest.raises(BadRequest, match="not a TorchBench checkout"):
        models.names("torchbench", str(package))
