"""Converts SmolLM2, which is published as safetensors, to a Q8_0 GGUF file."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from respool.errors import SetupError

Tensor = NDArray[np.float32]

_FLOATS = {"F16": "<f2", "F32": "<f4"}
SOURCE_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_Q8_0 = gguf.GGMLQuantizationType.Q8_0


@dataclass(frozen=True)
class SourceModel:
    """A model as Hugging Face publishes it, without its tensors."""

    name: str
    config: dict[str, Any]
    tokenizer: dict[str, Any]


def describe(name: str, config: Path, tokenizer: Path) -> SourceModel:
    """Read a SmolLM2 model. Most other families would convert without an error, and then talk nonsense."""
    try:
        model = SourceModel(name, json.loads(config.read_bytes()), json.loads(tokenizer.read_bytes()))
    except ValueError as error:
        raise SetupError(f"{name} has a damaged config or tokenizer: name another model.") from error
    if not _is_smollm2(model):
        raise SetupError(
            f"{name} ({model.config.get('model_type', 'unknown')} architecture) has no GGUF file, and only "
            f"SmolLM2 can be converted: name a GGUF edition, often called {name}-GGUF."
        )
    return model


def write_gguf(model: SourceModel, tensors: Path, target: Path) -> None:
    """The target appears whole or not at all. The caller holds the cache's lock."""
    # A fixed name, so that what a killed conversion left behind is overwritten by the next.
    partial = target.with_suffix(".partial")
    try:
        _write(model, tensors, partial)
        partial.replace(target)
    except (KeyError, ValueError, gguf.QuantError) as error:
        raise SetupError(
            f"Cannot convert {model.name} ({error!r}): delete {tensors} to download it again, "
            "or name a GGUF edition."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _is_smollm2(model: SourceModel) -> bool:
    steps = (model.tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    return (
        model.config.get("model_type") == "llama"
        and not model.config.get("rope_scaling")
        and [step["type"] for step in steps] == ["Digits", "ByteLevel"]
    )


def _write(model: SourceModel, tensors: Path, path: Path) -> None:
    with closing(gguf.GGUFWriter(path, "llama")) as writer:
        writer.add_name(model.name)
        _add_shape(writer, model.config)
        _add_vocabulary(writer, model)
        _add_tensors(writer, model.config, tensors)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(writer: gguf.GGUFWriter, model: SourceModel) -> None:
    added = model.tokenizer["added_tokens"]
    ids = model.tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in added if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    types = [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    writer.add_token_types(types)
    # Older tokenizer files spell a merge "a b", newer ones ["a", "b"].
    merges = model.tokenizer["model"]["merges"]
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(model.config["bos_token_id"])
    writer.add_eos_token_id(model.config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_tensors(writer: gguf.GGUFWriter, config: dict[str, Any], source: Path) -> None:
    ggml_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for source_name, tensor in _read_safetensors(source):
        name = ggml_names[source_name.removesuffix(".weight")]
        if heads := rotary_heads.get(name.rpartition(".")[2]):
            tensor = _interleave_halves(tensor, heads)
        if tensor.ndim == 1:
            writer.add_tensor(f"{name}.weight", tensor)
        else:
            writer.add_tensor(f"{name}.weight", gguf.quantize(tensor, _Q8_0), raw_dtype=_Q8_0)


def _interleave_halves(projection: Tensor, heads: int) -> Tensor:
    """Transformers rotates a head's first half against its second; ggml rotates neighbouring rows."""
    halves = projection.reshape(heads, 2, -1, projection.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(projection.shape)


def _read_safetensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """The tensors behind a JSON index and its length. One at a time: a whole model as float32 is too large."""
    data = np.memmap(path, dtype=np.uint8, mode="r")
    body_start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    index = json.loads(data[8:body_start].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        start, end = entry["data_offsets"]
        raw = np.asarray(data[body_start + start : body_start + end])
        yield name, _widen(raw, entry["dtype"]).reshape(entry["shape"])


def _widen(raw: NDArray[np.uint8], dtype: str) -> Tensor:
    if dtype == "BF16":
        # numpy has no bfloat16, but one is just the upper half of a float32.
        return (raw.view("<u2").astype(np.uint32) << 16).view(np.float32)
    return raw.view(_FLOATS[dtype]).astype(np.float32)
