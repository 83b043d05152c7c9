"""dbt's profiles.yml, read each time that it is needed, so that its secrets are never copied."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

import yaml
from psycopg.conninfo import make_conninfo

from core.errors import Invalid, unknown
from core.files import read_text
from core.text import listing

SIZE_LIMIT = 2**20
ADDRESS = "url"
"""In place of a field: a PostgreSQL target's whole address."""
_SSL_FIELDS = ("sslmode", "sslcert", "sslkey", "sslrootcert")


class UnsetVariable(Invalid):
    def __init__(self, name: str, file: Path) -> None:
        super().__init__(f"The environment variable {name} is not set, and {file} reads it.")


class Template:
    """Renders the Jinja that dbt allows in its settings files, and notes each variable it reads."""

    def __init__(self, file: Path, environment: Mapping[str, str]) -> None:
        from jinja2 import StrictUndefined
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        self.file, self._environment = file, environment
        self.variables_read: set[str] = set()
        self._jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
        # These only choose a value's type, and everything here is text.
        self._jinja.filters |= dict.fromkeys(["as_text", "as_bool", "as_number", "as_native"], str)

    def render(self, value: Any, field: str) -> Any:
        if isinstance(value, dict):
            return {key: self.render(each, field) for key, each in value.items()}
        if not isinstance(value, str) or "{" not in value:
            return value
        try:
            return self._jinja.from_string(value).render(env_var=self._env_var, var=self._var)
        except UnsetVariable:
            raise
        except Exception:  # A template can raise anything, and the text could quote a secret.
            if field == "password":  # dbt too takes one that is not Jinja as it stands.
                return value
            raise Invalid(
                f"{self.file}: “{field}” is not Jinja that Spellbook can read. "
                "It knows env_var and var, with filters and conditions."
            ) from None

    def _env_var(self, var: str, default: Any = None) -> Any:
        if var in self._environment:
            self.variables_read.add(var)
            return self._environment[var]
        if default is None:
            raise UnsetVariable(var, self.file)
        return default

    @staticmethod
    def _var(name: str, default: Any) -> Any:
        return default


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        document = yaml.safe_load(read_text(file, SIZE_LIMIT))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        # PyYAML's own text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f"{file}, line {mark.line + 1}" if mark else file
        raise Invalid(f"{place}: This is not valid YAML.") from None
    if not isinstance(document, dict):
        raise Invalid(f"{file} is empty, or is not a mapping of names to values.")
    return document


class Target:
    """One output of a profile. With no `name` it is the profile's default."""

    def __init__(self, file: Path, profile: str, name: str, environment: Mapping[str, str]) -> None:
        self.file, self.profile = file, profile
        self._template = Template(file, environment)
        profiles = {str(key): value for key, value in read_yaml(file).items() if key != "config"}
        if profile not in profiles:
            raise Invalid(f"{file}: {unknown('profile', profile, profiles)}")
        entry = profiles[profile] if isinstance(profiles[profile], dict) else {}
        if not isinstance(entry.get("outputs"), dict):
            raise Invalid(f"{file}: The profile “{profile}” has no outputs.")
        outputs = {str(key): value for key, value in entry["outputs"].items()}
        self.name = name or str(self._template.render(entry.get("target", "default"), "target"))
        self.other_names = [each for each in outputs if each != self.name]
        if not isinstance(outputs.get(self.name), dict):
            raise Invalid(
                f"{file}: The profile “{profile}” has no target “{self.name}”. "
                f"It has {listing(self.other_names) or 'none'}."
            )
        self._fields: dict[str, Any] = outputs[self.name]

    def __str__(self) -> str:
        return f"The target “{self.name}” in {self.file}"

    def get(self, field: str, *other_spellings: str) -> str:
        """Empty if it is not given. A nested value comes as JSON."""
        given = (self._fields.get(each) for each in (field, *other_spellings))
        value = self._template.render(next((v for v in given if v is not None), ""), field)
        return json.dumps(value, default=str) if isinstance(value, dict) else str(value)

    def require(self, field: str, *other_spellings: str) -> str:
        if value := self.get(field, *other_spellings):
            return value
        raise Invalid(f"{self} gives no “{field}”, which Spellbook needs. Add it there.")

    def fields(self) -> dict[str, Any]:
        """All of them, rendered. They hold its secrets, and a number from Jinja comes as text."""
        return {field: self._template.render(v, field) for field, v in self._fields.items()}

    def variables(self) -> set[str]:
        """Those of the environment that any of its fields reads."""
        self.fields()
        return set(self._template.variables_read)

    def read(self, field: str) -> str:
        return self._postgres_address() if field == ADDRESS else self.get(field)

    def reference(self, field: str) -> str:
        """What to store in place of a field's value."""
        self._template.variables_read.clear()
        self.read(field)
        query = {"profile": self.profile, "target": self.name, "field": field}
        if variables := self._template.variables_read:
            query["env"] = ",".join(sorted(variables))
        return f"${{dbt:{quote(str(self.file))}?{urlencode(query, safe=',')}}}"

    def _postgres_address(self) -> str:
        settings = {name: self.get(name) for name in ("role", "search_path")}
        options = (
            f"-c {name}=" + value.replace("\\", "\\\\").replace(" ", "\\ ")
            for name, value in settings.items()
            if value
        )
        values = {
            "host": self.get("host"),
            "port": self.get("port"),
            "dbname": self.require("dbname", "database"),
            "user": self.get("user"),
            "password": self.get("password", "pass"),
            "options": " ".join(options),
        } | {name: self.get(name) for name in _SSL_FIELDS}
        return make_conninfo(**{name: value for name, value in values.items() if value})


@dataclass(frozen=True)
class Reference:
    """The inside of `${dbt:/path/profiles.yml?profile=shop&target=prod&field=url&env=A,B}`."""

    file: Path
    profile: str
    target: str
    field: str
    variables: list[str]
    """The only ones that the profile gets, so that an edit to it cannot read Spellbook's own."""

    @classmethod
    def parse(cls, text: str) -> "Reference":
        path, _, query = text.partition("?")
        given = dict(parse_qsl(query))
        return cls(
            Path(unquote(path)),
            given.get("profile", "default"),
            given.get("target", ""),
            given.get("field", ADDRESS),
            [name for name in given.get("env", "").split(",") if name],
        )

    def read(self) -> str:
        # A listed variable is required even where it has a default, which may be another database.
        for name in self.variables:
            if name not in os.environ:
                raise UnsetVariable(name, self.file)
        environment = {name: os.environ[name] for name in self.variables}
        return Target(self.file, self.profile, self.target, environment).read(self.field)
