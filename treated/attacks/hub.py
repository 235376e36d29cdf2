"""The pretrained models that recipes use, read from the Hugging Face cache where they are in it."""

from contextlib import suppress
from pathlib import Path

from treated.errors import UserError

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LANGUAGE_MODEL = "distilbert/distilgpt2"
MASKED_LANGUAGE_MODEL = "google-bert/bert-base-uncased"

_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def model_folder(name: str) -> Path:
    """The model's snapshot, whose folder is named after its revision."""
    from huggingface_hub import snapshot_download

    # Asking the hub first would stall a compute node that has no network.
    for offline in (True, False):
        with suppress(OSError):
            folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=offline))
            if all((folder / file).exists() for file in _FILES):
                return folder
    raise UserError(
        f"The model {name} is not in the Hugging Face cache and could not be downloaded. "
        "Run `treated fetch CONFIG` on a machine with a network, and point HF_HOME at its cache."
    )
