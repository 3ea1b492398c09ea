"""Errors that the user can put right."""

import importlib
from types import ModuleType


class UserError(ValueError):
    """A mistake in the input. The message names the cause and the remedy; commands print only that."""


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs the `{extra}` extra: run `pip install '.[{extra}]'` in the prrn-jax checkout."
        ) from error
