"""The LLM suite and --quantize."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

from assay import models
from assay._native import CaseRequest
from assay.errors import BadRequest
from assay.models.llm import configs, shrinking, weights

SUITE = (Path(__file__).parents[2] / "src/app/plan/resources/llm_suite.txt").read_text().split()
SMALL = ("--size", "small", "--dtype", "bfloat16")


def load(model, dtype="float32", mode="inference", **settings):
    key = {"suite": "llm", "model": model, "dtype": dtype, "mode": mode, "device": "cpu"}
    request = {"key": key, "settings": {"size": "small", **settings}}
    return models.load(CaseRequest.from_json(json.dumps(request)))


def step(subject, forward=None):
    instance = subject.instance(0)
    with torch.set_grad_enabled(instance.module.training):
        return instance, subject.drive(forward or instance.module, instance)


def fitted(model, size):
    return shrinking.shrunk(configs.config_of(model), size, 16, weights.count_parameters)


def tiny_mistral():
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.MistralConfig(vocab_size=99, num_hidden_layers=3, **sizes)


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("model", SUITE)
def test_decoding_gives_the_logits_of_one_long_pass(model):
    instance, results = step(load(model))
    assert [[tokens.shape[1] for tokens in each] for each in instance.args] == [[13, 1, 1, 1, 1, 1], [23, 1]]
    for conversation, result in zip(instance.args, results, strict=True):
        whole = instance.module(torch.cat(conversation, 1), use_cache=False).logits
        torch.testing.assert_close(torch.cat(result["logits"], 1), whole, atol=2e-3, rtol=0)
        assert isinstance(result["cache"], transformers.StaticCache) and 0.5 < whole.std() < 2


@pytest.mark.parametrize("model", SUITE)
def test_the_loss_reaches_every_parameter(model):
    instance, output = step(load(model, "bfloat16", "training"))
    output["loss"].backward()
    assert 5 < output["loss"] < 8 and not output["logits"].requires_grad
    assert all(p.grad.any() and p.grad.isfinite().all() for p in instance.module.parameters())


@pytest.mark.parametrize("model", SUITE)
def test_wide_models_keep_their_widths_and_kinds_of_layer(model):
    whole, wide = configs.config_of(model), fitted(model, "wide")
    for name in (
        "hidden_size",
        "intermediate_size",
        "moe_intermediate_size",
        "num_attention_heads",
        "head_dim",
    ):
        assert getattr(wide, name, None) == getattr(whole, name, None)
    assert set(getattr(wide, "layer_types", None) or ()) == set(getattr(whole, "layer_types", None) or ())
    assert wide.num_hidden_layers <= 2 and weights.count_parameters(wide) <= 300e6


def test_the_window_slides_while_the_first_prompt_is_decoded():
    subject, oldest = load("mistral"), []

    def forward(**arguments):
        output = subject.instance(0).module(**arguments)
        cache = next(x for x in arguments.values() if isinstance(x, transformers.Cache))
        oldest.append(cache.layers[0].keys[:, :, 0].clone())
        return output

    step(subject, forward)
    assert [torch.equal(keys, oldest[0]) for keys in oldest[:6]] == [True] * 4 + [False] * 2


@pytest.mark.parametrize("model", ["deepseek_v3", "gpt_oss", "qwen3_moe", "qwen3_next"])
def test_routers_use_most_experts(model):
    instance, output = step(load(model, mode="training"))
    output["loss"].backward()
    stacks = [p.grad for name, p in instance.module.named_parameters() if name.endswith("experts.down_proj")]
    assert stacks and all(len(each) == 8 and each.flatten(1).any(1).sum() >= 6 for each in stacks)


def test_random_weights_are_the_same_in_every_dtype_and_rotary_tables_stay_precise():
    exact, rounded = (load("llama", dtype).instance(0).module for dtype in ("float32", "bfloat16"))
    assert torch.equal(exact.lm_head.weight.bfloat16(), rounded.lm_head.weight)
    assert rounded.model.rotary_emb.inv_freq.dtype == torch.float32


def test_with_cuda_graphs_only_decode_steps_are_compiled():
    subject, lengths = load("llama", cudagraphs=True), []

    def forward(**arguments):
        lengths.append(arguments["input_ids"].shape[1])
        return subject.instance(0).module(**arguments)

    step(subject, forward)
    assert lengths == [1] * 6


@pytest.mark.parametrize(("model", "settings"), [("rwkv", {}), ("llama", {"export_mode": "export"})])
def test_a_step_that_cannot_decode_says_so(model, settings):
    subject = load(model, **settings)
    assert step(subject)[1].shape[:2] == (2, 23) and "no decoding" in subject.notes[0]


def test_a_folder_gives_its_weights_unless_it_is_shrunk_or_has_none(tmp_path):
    saved = transformers.MistralForCausalLM(tiny_mistral())
    saved.save_pretrained(tmp_path)
    subject = load("./x", model_file=str(tmp_path), size="")
    instance, results = step(subject)
    assert subject.weights == "pretrained" and torch.equal(
        instance.module.lm_head.weight, saved.lm_head.weight
    )
    assert len(results[0]["cache"].layers) == 3 and "window is cut to 64" in subject.notes[0]
    assert load("./x", model_file=str(tmp_path), size="wide").weights == "random"
    (tmp_path / "model.safetensors").unlink()
    subject = load("./x", model_file=str(tmp_path), size="")
    assert subject.weights == "random" and "the folder has none" in subject.notes[1]


def test_a_model_with_few_positions_gets_short_prompts(tmp_path):
    transformers.GPT2Config(n_positions=32, n_embd=16, n_head=2, n_layer=1).save_pretrained(tmp_path)
    assert step(load("./x", model_file=str(tmp_path), size=""))[1][1]["logits"][0].shape[1] == 23


def test_a_folder_cannot_name_code_to_run(tmp_path):
    transformers.MistralForCausalLM(tiny_mistral()).save_pretrained(tmp_path)
    (tmp_path / "mine.py").write_text("raise SystemExit('the folder was run')")
    classes = {"AutoConfig": "mine.Config", "AutoModelForCausalLM": "mine.Model"}
    edit_config(tmp_path, auto_map=classes, attn_implementation="eager")
    module = load("./x", model_file=str(tmp_path), size="").instance(0).module
    assert type(module) is transformers.MistralForCausalLM and module.config._attn_implementation == "sdpa"
    edit_config(tmp_path, model_type="mine")
    assert "has no model type 'mine', and Assay runs no code" in models.llm_problem(str(tmp_path))


def test_a_checkpoint_with_another_head_is_refused(tmp_path):
    transformers.MistralForSequenceClassification(tiny_mistral()).save_pretrained(tmp_path)
    with pytest.raises(BadRequest, match="it has no lm_head"):
        load("./x", model_file=str(tmp_path), size="")


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("lama", None, "unknown model type 'lama'; did you mean 'llama'?"),
        ("a/b/c", None, "neither a folder nor a hub id"),
        ("bert", None, "bert is not a causal language model"),
        ("t5", None, "t5 is not a causal language model"),
        ("", None, "has no config.json"),
        ("", "{", "is not a JSON object"),
        ("", "[]", "names no model_type"),
        ("", "{}", "names no model_type"),
        ("", '{"model_type": "vit"}', "is not a causal language model"),
        ("", '{"model_type": "llama", "hidden_size": "wide"}', "transformers rejects the config"),
    ],
)
def test_bad_names_get_one_line(tmp_path, name, config, message):
    if config:
        (tmp_path / "config.json").write_text(config)
    problem = models.llm_problem(name or str(tmp_path))
    assert message in problem and "\n" not in problem


def test_a_hub_id_is_refused_offline(assay):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(assay.folder)}
    assert "the hub cannot be reached" in assay.refuses(
        "run", "llm:some/model", "--checks", "ops", env=offline
    )


@pytest.mark.parametrize(("recipe", "error"), [("int8", 0.1), ("int8wo", 0.1), ("fp8wo", 0.2), ("int4", 0.4)])
def test_recipes_change_the_logits_a_little(recipe, error):
    precision = torch.get_float32_matmul_precision()
    subject = load("llama", "bfloat16", quantize=recipe)
    plain, quantised = (
        step(each)[1][0]["logits"][0].float() for each in (load("llama", "bfloat16"), subject)
    )
    assert 0 < (plain - quantised).norm() / plain.norm() < error
    assert "15 of 15 linear layers" in subject.notes[0] and torch.get_float32_matmul_precision() == precision


def test_a_file_model_is_quantised_too_if_it_has_a_linear_layer(tmp_path):
    file = tmp_path / "model.py"
    file.write_text(
        "import torch\n"
        "def build(): return torch.nn.Linear(32, 32), torch.ones(32)\n"
        "def other(): return torch.nn.ReLU(), torch.ones(32)\n"
    )

    def instance(builder):
        key = {
            "suite": "file",
            "model": "model.py",
            "dtype": "as_built",
            "mode": "inference",
            "device": "cpu",
        }
        settings = {"model_file": f"{file}:{builder}", "quantize": "int8wo"}
        return models.load(CaseRequest.from_json(json.dumps({"key": key, "settings": settings}))).instance(0)

    assert instance("build").module.weight.qdata.dtype == torch.int8
    with pytest.raises(BadRequest, match="has no linear layer"):
        instance("other")


def test_without_torchao_the_message_says_what_to_install():
    check = (
        "import sys; sys.modules['torchao'] = None; from assay.models.quantization import torchao; torchao()"
    )
    errors = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stderr
    assert errors.endswith("--quantize needs torchao, which is not installed: pip install torchao\n")


def test_a_sound_model_passes_in_a_few_graphs(assay):
    assay("run", "llm:mistral", *SMALL, "--backend", "eager", "--out", "run")
    (case,) = assay.report("run")["cases"]
    assert case["status"] == "pass" and case["counters"]["unique_graphs"] <= 5


def test_a_backend_that_spoils_only_the_cache_is_caught(assay):
    # The last value that the last step writes, which no logit reads.
    (assay.folder / "spoils.py").write_text(
        "import torch\n"
        "@torch._dynamo.register_backend\n"
        "def spoils(graph, _):\n"
        "    def run(*args):\n"
        "        outputs = graph(*args)\n"
        "        for cache in (x for x in args if torch.is_tensor(x) and x.dim() == 4):\n"
        "            cache[:, :, 23] = 0\n"
        "        return outputs\n"
        "    return run\n"
    )
    assay(
        "run",
        "llm:gpt2",
        *SMALL,
        "--preload",
        "spoils.py",
        "--backend",
        "spoils",
        "--checks",
        "program",
        "--out",
        "run",
        code=1,
    )
    (case,) = assay.report("run")["cases"]
    assert case["status"] == "fail_accuracy" and case["findings"][0]["side"] == "compiled"
