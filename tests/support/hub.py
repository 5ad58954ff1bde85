"""Public models from Hugging Face, fetched once into its cache."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from huggingface_hub import hf_hub_download

from support.program import missing


def hub_file(model, name):
    try:
        return hf_hub_download(model, name)
    except OSError as error:
        return missing(f"{model}/{name} can't be fetched: {error}")
