"""Refusing what another release stored: in a newer format, or under other rules of learning."""

from collections.abc import Mapping
from typing import Any

from lit_ertransfer.errors import UserError

# Raised when a release changes what a run with the same settings learns. See docs/formats.md.
LEARNING_VERSION = 1


def learning_stamp() -> dict[str, int]:
    return {"learning_version": LEARNING_VERSION}


def check_learning(stored: Mapping[str, Any], holder: object, otherwise: str) -> None:
    """For training on, which would join two rules in one curve. Reading needs no such check."""
    if (version := stored["learning_version"]) != LEARNING_VERSION:
        raise UserError(
            f"{holder} was trained by a release that learns differently (learning version "
            f"{version}; this one has {LEARNING_VERSION}). It can be read, but not trained on. "
            f"Go on with the release that trained it, or {otherwise}."
        )


def check_format(holder: object, version: int, newest: int) -> None:
    """Earlier versions pass: a format's reader goes on reading them."""
    if version > newest:
        raise UserError(
            f"{holder} has format version {version}, and this release reads up to version "
            f"{newest}. Upgrade lit_ertransfer."
        )
