"""A real, very small chat model behind a real OpenAI-compatible server."""

import json
from pathlib import Path

from harness.conda import conda_program
from harness.processes import CACHE, free_port
from harness.servers import HttpProcess

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class LlamaCpp(HttpProcess):
    def __init__(self, folder: Path, *flags: object) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.base_url = f"{self.url}/v1"
        program = conda_program("llama.cpp=*=cpu*", "llama-server")
        command = [program, "--model", _as_gguf(), "--host", "127.0.0.1", "--port", port, "--threads", 1, "--offline"]
        super().__init__([*command, *flags], folder / f"llama-{port}.log")

    def is_ready(self) -> bool:
        return bool(self.get("/health"))


def _as_gguf() -> Path:
    target = CACHE / "smollm2-135m-instruct.gguf"
    if not target.exists():
        from huggingface_hub import snapshot_download

        source = Path(snapshot_download(MODEL, allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"]))
        CACHE.mkdir(parents=True, exist_ok=True)
        _convert(source, target.with_suffix(".part"))
        target.with_suffix(".part").rename(target)
    return target


def _convert(source: Path, target: Path) -> None:
    """conda-forge's llama.cpp comes without its converter."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((source / "config.json").read_bytes())
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in load_file(source / "model.safetensors").items():
        weights = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows, transformers the two halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(str(names.get_name(name, [".weight"])), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
