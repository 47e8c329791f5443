"""A model's files, in the layout of `transformers`."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ml_dtypes  # noqa: F401  (it gives NumPy the `bfloat16` that safetensors asks for)
import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from numpy.typing import NDArray
from safetensors import safe_open

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
# What the kernels assume.
REQUIRED = {"model_type": "llama", "hidden_act": "silu", "rope_type": "default", "tie_word_embeddings": True}
DEFAULTS = {"hidden_act": "silu", "rope_type": "default", "rope_theta": 10000}
ABSENT = "rope_scaling", "attention_bias", "mlp_bias"


def find(name: str) -> Path:
    """The model's folder. One from the hub is downloaded the first time, with a progress bar."""
    if Path(name).is_dir():
        return Path(name)
    if name.startswith((".", "/", "~")):
        raise ValueError(f"there is no folder {name}")
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=FILES))


class Checkpoint:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        config = DEFAULTS | json.loads(self.text("config.json"))
        config |= config.get("rope_parameters") or {}
        wrong = [key for key, value in REQUIRED.items() if config.get(key) != value]
        if wrong := wrong + [key for key in ABSENT if config.get(key)]:
            raise ValueError(f"{folder} has {wrong[0]} = {config.get(wrong[0])}, which these kernels lack")
        self.config = SimpleNamespace(**config)

    def text(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8")

    def read(self, *names: str) -> NDArray[Any]:
        """The tensors, one below the other. The file is mapped only meanwhile, to keep memory low."""
        with safe_open(self.folder / "model.safetensors", "numpy") as file:
            tensors = [file.get_tensor(f"model.{name}.weight") for name in names]
        return np.concatenate(tensors) if len(tensors) > 1 else tensors[0]

    def as_chat(self, prompt: str) -> str:
        """In the form that the model was trained on. Its template is a stranger's code, hence the sandbox."""
        settings = json.loads(self.text("tokenizer_config.json"))
        has_file = (self.folder / "chat_template.jinja").exists()
        template = self.text("chat_template.jinja") if has_file else settings.get("chat_template")
        if not template:
            return prompt  # a base model goes on from it
        environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        messages = [{"role": "user", "content": prompt}]
        return environment.from_string(template, settings).render(
            messages=messages, add_generation_prompt=True
        )
