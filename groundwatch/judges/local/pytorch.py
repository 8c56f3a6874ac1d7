"""Models as sentence-transformers loads them: run as they are on a GPU, and converted for a CPU."""

from logging import ERROR, getLogger
from typing import Any

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers.utils import logging

from groundwatch.errors import SettingsError
from groundwatch.judges.local.shelf import Card

LONGEST_INPUT = 512


class Network(torch.nn.Module):  # type: ignore[misc]
    """One unpadded row of tokens in; its logits or its embedding out."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._embeds = isinstance(model, SentenceTransformer)
        self.model = model if self._embeds else model.model

    @property
    def encoder(self) -> Any:
        return self.model.transformers_model if self._embeds else self.model

    def forward(self, ids: Any, types: Any) -> Any:
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if getattr(self.encoder.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = types
        return self.model(inputs)["sentence_embedding"] if self._embeds else self.model(**inputs).logits

    def run(self, ids: list[int], types: list[int]) -> list[float]:
        with torch.inference_mode():
            rows = (torch.tensor([row], device=self.encoder.device) for row in (ids, types))
            outputs: list[float] = self(*rows)[0].float().tolist()
        return outputs


def load_network(kind: str, name: str, device: str) -> tuple[Network, Any, Card]:
    """The network, its tokenizer and its card. The hub is asked only for what is not on this machine."""
    logging.set_verbosity_error()
    getLogger("sentence_transformers").setLevel(ERROR)  # It warns of weights that are never run as they come.
    loader = SentenceTransformer if kind == "embedder" else CrossEncoder
    settings = {"device": device, "model_kwargs": {"attn_implementation": "eager"}}
    try:
        try:
            model = loader(name, local_files_only=True, **settings)
        except Exception:
            model = loader(name, **settings)
    except Exception as error:  # The hub, the file formats and the architectures each have their own.
        cause = str(error).strip().partition("\n")[0]
        raise SettingsError(
            f"The model {name!r} cannot be loaded. Give a name on huggingface.co that this machine can reach, "
            f"or a folder that holds the model. The cause: {cause}"
        ) from error
    network = Network(model).eval()
    labels = [] if kind == "embedder" else [label for _, label in sorted(network.encoder.config.id2label.items())]
    card = Card(max_tokens=min(model.max_seq_length or LONGEST_INPUT, LONGEST_INPUT), labels=labels)
    return network, model.tokenizer.backend_tokenizer, card
