"""A build that never began, because dbt could not parse the project. dbt writes no file of it."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, Field

from connectors.dbt.commits.code_edits import Words
from connectors.dbt.local_project import LocalProject

MAX_FILES = 20
_FILE = re.compile(r"\(([^()\n]{1,500}\.(?:sql|py|csv|ya?ml))\)")


class ParseFailure(BaseModel):
    """`spellbook dbt` sends it in place of dbt's own files."""

    spellbook_parse_failure: Literal[1] = 1
    project: Words = Field(min_length=1, max_length=200)
    at: AwareDatetime
    files: list[Words] = Field([], max_length=MAX_FILES)
    """The project's files that dbt's error names. The error itself could hold a secret."""

    @classmethod
    def of(cls, project: LocalProject, output: str) -> Self:
        named = dict.fromkeys(Path(each).as_posix() for each in _FILE.findall(output))
        files = [each for each in named if (project.folder / each).is_file()]
        return cls(project=project.name, at=datetime.now(UTC), files=files[:MAX_FILES])
