"""The small real model that tests run."""

import functools

from tests.support.needs import missing

SMOL = "HuggingFaceTB/SmolLM2-360M-Instruct"


@functools.cache
def smol_folder():
    """The folder that holds SmolLM2, downloaded if need be. Skips the test where it cannot be had."""
    from nbagent.errors import ModelUnavailableError
    from nbagent.models.deadline import Deadline
    from nbagent.models.local import weight_files

    try:
        list(weight_files.fetch(SMOL, Deadline()))
        return weight_files.on_disk(SMOL)
    except (ImportError, ModelUnavailableError) as error:
        missing(f"{SMOL} cannot be had: {error}")
