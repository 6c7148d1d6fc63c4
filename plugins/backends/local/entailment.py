"""An entailment model on the CPU: does a hypothesis follow from a premise?"""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from evx.core.asking import TooLong
from evx.core.text import well_formed

_BATCH_TOKENS = 2048
_NEEDED = ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json")
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]


class Odds(NamedTuple):
    """Logarithms of the odds that it follows."""

    against_all: float
    against_contradiction: float


class Entailment:
    """`name` is a folder or a name on Hugging Face. Only safetensors weights load, and no code of the model's runs."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        folder = name if os.path.isdir(name) else _downloaded(name, revision)
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Threads that spin are very slow beside other work.
        self._torch, transformers = import_module("torch"), import_module("transformers")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        quick = self._torch.cpu._is_avx512_bf16_supported()  # Several times quicker there, and far slower elsewhere.
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._model = transformers.AutoModelForSequenceClassification.from_pretrained(
            folder, use_safetensors=True, dtype=self._torch.bfloat16 if quick else self._torch.float32
        ).eval()
        labels = {label.lower(): index for index, label in self._model.config.id2label.items()}
        if "entailment" not in labels:
            raise ValueError(f"it is no entailment model: its labels are {', '.join(labels)}")
        self._yes = labels.pop("entailment")
        self._others = list(labels.values())
        self._no = labels.get("contradiction", self._others[0])
        self._limit = min(self._tokenizer.model_max_length, self._model.config.max_position_embeddings)
        self.tokens_read = 0

    def odds(self, pairs: Sequence[tuple[str, str]]) -> list[Odds]:
        """Raises TooLong, before any work, if one pair does not fit."""
        distinct = list(dict.fromkeys(pairs))
        if any(len(premise) > 20 * self._limit for premise, _ in distinct):
            raise TooLong
        encoded = {pair: self._tokenizer(*map(well_formed, pair), split_special_tokens=True) for pair in distinct}
        sizes = {pair: len(each["input_ids"]) for pair, each in encoded.items()}
        if max(sizes.values(), default=0) > self._limit:
            raise TooLong
        self.tokens_read += sum(sizes.values())
        found: dict[tuple[str, str], Odds] = {}
        waiting = sorted(distinct, key=sizes.__getitem__, reverse=True)
        while waiting:
            count = max(1, _BATCH_TOKENS // sizes[waiting[0]])
            batch, waiting = waiting[:count], waiting[count:]
            with self._torch.inference_mode():
                padded = self._tokenizer.pad([encoded[pair] for pair in batch], return_tensors="pt")
                logits = self._model(**padded).logits.float()
            for pair, row in zip(batch, logits, strict=True):
                found[pair] = Odds(
                    float(row[self._yes] - row[self._others].logsumexp(0)), float(row[self._yes] - row[self._no])
                )
        return [found[pair] for pair in pairs]


def _downloaded(name: str, revision: str | None) -> str:
    """A pinned revision that is on disk needs no request."""
    hub = import_module("huggingface_hub")
    held = [hub.try_to_load_from_cache(name, file, revision=revision) for file in _NEEDED] if revision else [None]
    if all(isinstance(path, str) for path in held):
        return os.path.dirname(str(held[0]))
    return str(hub.snapshot_download(name, revision=revision, allow_patterns=_FILES, ignore_patterns=["*/*"]))
