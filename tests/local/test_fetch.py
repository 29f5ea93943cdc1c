import errno
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from respool.errors import SetupError
from respool.models import local
from respool.models.local import cache, header
from respool.models.local.weights import DEMO_MODEL, PREFERRED_MODEL
from tests.local.fake_hub import COMMIT, FakeHub
from tests.support.network import listening, write_certificate

gguf = pytest.importorskip("gguf")
np = pytest.importorskip("numpy")
hub_settings = pytest.importorskip("huggingface_hub.constants")
pytest.importorskip("xllamacpp")

PREFERRED_REPO = PREFERRED_MODEL.partition(":")[0]
WIDTH = 32


def tiny_smollm2(model_type: str = "llama") -> dict[str, bytes]:
    """One bfloat16 projection for four heads, in which every row holds its own number."""
    rows = np.arange(WIDTH, dtype=np.float32).repeat(WIDTH)
    body = (rows.view(np.uint32) >> 16).astype("<u2").tobytes()
    entry = {"dtype": "BF16", "shape": [WIDTH, WIDTH], "data_offsets": [0, len(body)]}
    index = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    config = {
        "model_type": model_type,
        "max_position_embeddings": 256,
        "num_hidden_layers": 1,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10_000,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    tokenizer = {
        "added_tokens": [{"id": 0, "content": "<|im_end|>", "special": True}],
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
        "model": {"vocab": {"a": 1, "b": 2, "ab": 3}, "merges": ["a b"]},
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": len(index).to_bytes(8, "little") + index + body,
    }


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    hub = FakeHub()
    hub.repos[DEMO_MODEL] = tiny_smollm2()
    threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
    # The library reads its environment once, on import.
    monkeypatch.setattr(hub_settings, "ENDPOINT", hub.url)
    template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(hub_settings, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(hub_settings, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub_settings, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "models")
    yield hub
    hub.stop()


def fetch(name: str) -> tuple[local.Weights, str]:
    said: list[str] = []
    return local.fetch(name, said.append), "\n".join(said)


def refusal(name: str) -> str:
    with pytest.raises(SetupError) as raised:
        fetch(name)
    assert "\n" not in raised.value.message
    return raised.value.message


def test_the_default_is_the_preferred_model_with_a_progress_bar(hub, capsys, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "dummy")
    hub.repos[PREFERRED_REPO] = {"m-Q4_K_M.gguf": b"GGUF" + bytes(11_000_000), "m-Q8_0.gguf": b"GGUF"}
    weights, said = fetch(local.DEFAULT)
    assert (weights.name, weights.is_demo, weights.chat_template) == (PREFERRED_MODEL, False, None)
    assert "Downloading m-Q4_K_M.gguf" in said
    assert "100%" in capsys.readouterr().err
    assert hub.downloads == ["m-Q4_K_M.gguf"]
    assert hub.credentials == []


@pytest.mark.parametrize("refused", [PREFERRED_REPO, "m-Q4_K_M.gguf"])
def test_a_refused_default_says_why_and_falls_back_to_the_demo(hub, refused):
    hub.repos[PREFERRED_REPO] = {"m-Q4_K_M.gguf": b"GGUF"}
    hub.refused.add(refused)
    weights, said = fetch(local.DEFAULT)
    assert (weights.name, weights.is_demo) == (DEMO_MODEL, True)
    assert "<tool_call>" in weights.chat_template
    assert f"would not serve {PREFERRED_REPO} (HTTP 403)" in said
    assert "a demo model" in said


@pytest.mark.parametrize("name", [local.DEFAULT, DEMO_MODEL, "o/r"])
def test_a_second_start_works_offline(hub, name):
    hub.repos["o/r"] = {"m.gguf": b"GGUF"}
    first, _ = fetch(name)
    hub.stop()
    second, said = fetch(name)
    assert second == first
    assert "Downloading" not in said


def test_weights_deleted_from_the_cache_are_fetched_again():
    fetch(DEMO_MODEL)[0].path.unlink()
    assert fetch(DEMO_MODEL)[0].path.exists()


def test_the_parts_of_a_split_model_lie_side_by_side(hub):
    parts = {"m-00001-of-00002.gguf": b"GGUF1", "m-00002-of-00002.gguf": b"GGUF2"}
    hub.repos["o/r"] = parts
    for _ in ("downloaded", "cached"):
        path = fetch("o/r")[0].path
        assert (path.parent.name, path.name) == (COMMIT, "m-00001-of-00002.gguf")
        assert {file.name for file in path.parent.iterdir()} == set(parts)


def test_conversion_keeps_values_and_interleaves_each_head():
    path = fetch(DEMO_MODEL)[0].path
    (tensor,) = gguf.GGUFReader(path).tensors
    rows = gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0].round()
    assert tensor.name == "blk.0.attn_q.weight"
    assert list(rows[:10]) == [0, 4, 1, 5, 2, 6, 3, 7, 8, 12]
    assert header.training_window(path) == 256


def test_starts_that_race_convert_once():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fetch, [DEMO_MODEL] * 4))
    assert len({weights for weights, _ in results}) == 1
    assert sum("Converting" in said for _, said in results) == 1


def test_a_full_disk_leaves_no_half_written_model(monkeypatch):
    def fill_the_disk(writer):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(gguf.GGUFWriter, "write_tensors_to_file", fill_the_disk)
    assert "disk is too full" in refusal(DEMO_MODEL)
    assert list(cache.folder().glob("*Q8_0*")) == []


def test_damaged_safetensors_are_named(hub):
    hub.repos[DEMO_MODEL]["model.safetensors"] = hub.repos[DEMO_MODEL]["model.safetensors"][:-10]
    assert "model.safetensors to download it again" in refusal(DEMO_MODEL)


def test_another_architecture_is_refused_before_its_weights_download(hub):
    hub.repos["o/r"] = tiny_smollm2(model_type="gpt2")
    assert "gpt2 architecture" in refusal("o/r")
    assert "model.safetensors" not in hub.downloads


def test_each_failure_of_the_hub_has_its_own_message(hub):
    hub.repos["o/empty"] = {"README.md": b"Hello"}
    assert "no public model named o/missing" in refusal("o/missing")
    assert "has no GGUF file" in refusal("o/empty")
    assert "converts only to Q8_0" in refusal(f"{DEMO_MODEL}:Q4_K_M")
    hub.stop()
    assert f"Cannot reach {hub.url}" in refusal(local.DEFAULT)


def test_a_path_is_used_where_it_lies(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "m.gguf").write_bytes(b"GGUF")
    assert fetch("~/m.gguf") == (local.Weights("~/m.gguf", tmp_path / "m.gguf"), "")


def test_a_path_must_be_a_gguf_file(tmp_path):
    (tmp_path / "page.gguf").write_text("<html>")
    assert "is not a GGUF file" in refusal(f"{tmp_path}/page.gguf")
    assert "No such file" in refusal(f"{tmp_path}/missing.gguf")
    assert "Is a directory" in refusal(str(tmp_path))


def test_a_certificate_that_is_not_trusted_is_named_as_the_cause(tmp_path, monkeypatch):
    with listening(write_certificate(tmp_path / "company.pem")) as site:
        monkeypatch.setattr(hub_settings, "ENDPOINT", f"https://127.0.0.1:{site.server_port}")
        assert "is not trusted" in refusal("someone/model")
