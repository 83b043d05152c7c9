"""Secrets are stored as references, and read only when used.

A reference is `${VARIABLE}`, `${file:/path}`, or `${dbt:/path/profiles.yml?…}` for a dbt target.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from core import dbt_profiles
from core.errors import Invalid, SpellbookError
from core.files import read_text
from core.text import LongLine

FILE_LIMIT = 2**20
REFERENCE = re.compile(r"\$\{(?:([A-Za-z_][A-Za-z0-9_]*)|file:(/[^}]+)|dbt:(/[^}]+))\}")


class MissingSecret(SpellbookError):
    pass


def resolve(template: str, escape: Callable[[str], str] = str) -> str:
    return REFERENCE.sub(lambda reference: escape(_read(reference)), template)


def unreadable(settings: object) -> list[str]:
    """Why each reference in some settings, however nested, cannot be read by this process."""
    if isinstance(settings, dict | list):
        values = settings.values() if isinstance(settings, dict) else settings
        return list(dict.fromkeys(cause for value in values for cause in unreadable(value)))
    causes = []
    for reference in REFERENCE.finditer(str(settings)):
        try:
            _read(reference)
        except MissingSecret as error:
            variable = reference[1]
            causes.append(f"{variable} is not set in this environment." if variable else str(error))
    return causes


def _read(reference: re.Match[str]) -> str:
    variable, path, profile = reference.groups()
    if profile:
        try:
            return dbt_profiles.Reference.parse(profile).read()
        except Invalid as error:
            raise MissingSecret(str(error)) from None
    if variable:
        if value := os.environ.get(variable, "").strip():
            return value
        raise MissingSecret(f"The environment variable {variable} is not set where Spellbook runs.")
    try:
        value = read_text(Path(path), FILE_LIMIT).strip()
    except Invalid:
        raise MissingSecret(f"The secret file {path} cannot be read.") from None
    if not value:
        raise MissingSecret(f"The secret file {path} is empty.")
    return value


def _reference_only(value: str) -> str:
    if not REFERENCE.fullmatch(value):
        raise ValueError('is a secret. Write it as "${VARIABLE}" or "${file:/absolute/path}".')
    return value


Secret = Annotated[LongLine, AfterValidator(_reference_only)]
