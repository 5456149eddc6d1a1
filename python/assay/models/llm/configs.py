"""From the NAME of llm:NAME to a config: a model type, a hub id or a folder. None of their code is run."""

import json
from pathlib import Path
from typing import Any

from assay.errors import BadRequest
from assay.models import downloads
from assay.models.llm.widths import PUBLISHED
from assay.models.recipe import library, spelling

# With these a config can name kernels on the hub, which transformers would download and run.
_NAMES_CODE = ("attn_implementation", "experts_implementation", "auto_map")


def _auto() -> Any:
    library("transformers")
    return library("transformers.models.auto.modeling_auto")


def model_types() -> list[str]:
    return list(_auto().MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)


def is_checkpoint(name: str) -> bool:
    """A folder comes here as an absolute path."""
    return "/" in name or Path(name).is_absolute()


def config_of(name: str) -> Any:
    """Raises BadRequest unless it is a causal language model that transformers itself implements."""
    transformers = library("transformers")
    if is_checkpoint(name):
        values = _without_code(_read(name))
        model_type = values.pop("model_type", None)
        if not isinstance(model_type, str):
            raise BadRequest(f"the config.json of {name} names no model_type")
    else:
        if name.lower() not in transformers.CONFIG_MAPPING and Path(name).is_dir():
            raise BadRequest(f"unknown model type '{name}'; for the folder, write llm:./{name}")
        is_known = name in transformers.CONFIG_MAPPING
        model_type = name if is_known else spelling(name, model_types(), "model type")
        values = PUBLISHED.get(model_type, {})
    if model_type not in transformers.CONFIG_MAPPING:
        raise BadRequest(
            f"transformers {transformers.__version__} has no model type '{model_type}', "
            f"and Assay runs no code from {name}"
        )
    if model_type not in model_types():
        raise BadRequest(f"{name} is not a causal language model")
    try:
        config = transformers.CONFIG_MAPPING[model_type](**json.loads(json.dumps(values)))
    except Exception as error:
        raise BadRequest(
            f"transformers rejects the config of {name}: {' '.join(str(error).split())}"
        ) from error
    # transformers also lists encoders, and halves of encoder-decoders, that can be made to act as one.
    is_encoder = model_type in _auto().MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
        config, "is_decoder", False
    )
    if is_encoder or config.is_encoder_decoder:
        raise BadRequest(f"{name} is not a causal language model")
    return config


def text_part(config: Any) -> Any:
    """Of a model that also sees or hears, where that part is a causal language model by itself."""
    text = config.get_text_config(decoder=True)
    return text if type(text) in _auto().MODEL_FOR_CAUSAL_LM_MAPPING else config


def _read(name: str) -> dict[str, Any]:
    file = Path(name, "config.json") if Path(name).is_absolute() else _download(name)
    if not file.is_file():
        raise BadRequest(f"{name} has no config.json")
    try:
        # The library's reader knows how it spells an infinity.
        values, _ = library("transformers").PreTrainedConfig.get_config_dict(file.parent)
        return dict(values)
    except (OSError, ValueError, TypeError) as error:
        raise BadRequest(f"the config.json of {name} is not a JSON object") from error


def _download(name: str) -> Path:
    hub = library("huggingface_hub")
    try:
        hub.utils.validate_repo_id(name)
    except ValueError as error:
        raise BadRequest(f"{name} is neither a folder nor a hub id") from error
    if isinstance(cached := hub.try_to_load_from_cache(name, "config.json"), str):
        return Path(cached)
    try:
        downloads.require_hub_file(name, "config.json")
        return Path(hub.hf_hub_download(name, "config.json"))
    except Exception as error:
        # Not the message, which may quote a proxy's address and password.
        status = getattr(getattr(error, "response", None), "status_code", None)
        why = f"the hub answers {status}" if status else f"the hub cannot be reached ({type(error).__name__})"
        raise BadRequest(f"{name} is neither a folder nor in the Hugging Face cache, and {why}") from error


def _without_code(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in values.items()
        if not any(word in str(key) for word in _NAMES_CODE)
    }
