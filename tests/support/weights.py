"""The small real model that tests run."""

import functools

from tests.support.needs import missing

SMOL = "HuggingFaceTB/SmolLM2-360M-Instruct"


@functools.cache
def smol_folder():
    """The folder that holds SmolLM2, downloaded if need be. Skips the test where it cannot be had."""
    from nbagent.errors import ModelUnavailableError
    from nbagent.models import local_weights
    from nbagent.models.deadline import Deadline

    try:
        list(local_weights.fetch(SMOL, Deadline()))
        return local_weights.on_disk(SMOL)
    except (ImportError, ModelUnavailableError) as error:
        missing(f"{SMOL} cannot be had: {error}")
