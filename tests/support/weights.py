"""The small real models that tests run."""

import functools
import importlib.util

from nbagent.errors import ModelUnavailableError
from nbagent.models.deadline import Deadline
from nbagent.models.local import conversions, weight_files
from nbagent.models.local.model import DEFAULT_WEIGHTS
from tests.support.needs import missing

GRANITE, SMOL = DEFAULT_WEIGHTS, "HuggingFaceTB/SmolLM2-360M-Instruct"


@functools.cache
def folder_of(weights):
    """The folder that holds these safetensors, downloaded if need be. Skips where they cannot be had."""
    if not importlib.util.find_spec("xllamacpp"):
        missing("the extra `local` is not installed")
    try:
        list(weight_files.fetch(weights, Deadline()))
        return weight_files.on_disk(weights)
    except ModelUnavailableError as error:
        missing(f"{weights} cannot be had: {error}")


def smol_folder():
    return folder_of(SMOL)


def gguf_of(weights, precision=conversions.USUAL):
    steps = conversions.converted(folder_of(weights), weights, precision, Deadline())
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        return stop.value
