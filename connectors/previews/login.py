"""The role, the profile and the environment that a preview runs with."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from connectors.jobs.dbt_core import DbtCoreConnection
from connectors.previews.limits import CannotPreview
from connectors.warehouses.postgres import resolve_address
from core.dbt_profiles import ADDRESS
from core.errors import SpellbookError

READ_ONLY = "-c default_transaction_read_only=on"
DBT_APPLICATION = "spellbook-preview-dbt"
_PASSWORD = "DBT_ENV_SECRET_PREVIEW_PASSWORD"  # dbt lets only a profile read such a variable.
_SSL = ("sslmode", "sslcert", "sslkey", "sslrootcert")
_DRIVER_VARIABLES = {f"PG{name.upper()}": name for name in ("host", "password", "passfile", *_SSL)}


@dataclass(frozen=True)
class Login:
    name: str
    profile: str
    target: str
    schema: str
    """The target's own, which models can read as `target.schema`."""
    threads: int
    is_confined: bool
    is_trusted: bool
    address: dict[str, str] = field(repr=False)
    variables: dict[str, str] = field(repr=False)

    @property
    def url(self) -> str:
        """It holds the password, so it is never stored."""
        return f"postgresql://?{urlencode(self.address, quote_via=quote)}"

    def profiles(self) -> dict[str, Any]:
        """A profiles.yml with the real one's names, so that `target` means the same."""
        output = {name: self.address.get(name, "") for name in ("host", "user", "dbname")} | {
            "type": "postgres",
            "port": int(self.address.get("port", 5432)),
            "password": f"{{{{ env_var('{_PASSWORD}') }}}}",
            "schema": self.schema,
            "threads": self.threads,
            "application_name": DBT_APPLICATION,
            **{name: self.address[name] for name in _SSL if name in self.address},
        }
        return {self.profile: {"target": self.target, "outputs": {self.target: output}}}

    def environment(self, seconds: int) -> dict[str, str]:
        options = f"{READ_ONLY} -c statement_timeout={seconds}s"
        return self.variables | {
            _PASSWORD: self.address.get("password", ""),
            "PGOPTIONS": f"{self.address.get('options', '')} {options}".strip(),
        }


def login_for(connection: DbtCoreConnection, *, is_trusted: bool) -> Login:
    """Code that is not trusted gets only the role of `preview_url`, and no secret."""
    if not connection.preview_max_gb:
        raise CannotPreview(f"The connection “{connection.name}” has previews turned off.")
    if not (is_trusted or connection.preview_url):
        raise CannotPreview(
            "Code that no owner has seen runs only with a role that is confined to the scratch "
            f"schema. Give the connection “{connection.name}” a `preview_url`."
        )
    try:
        return _read(connection, is_trusted)
    except SpellbookError as error:
        raise CannotPreview(str(error)) from None
    except (psycopg.Error, ValueError):  # Its text quotes the address.
        raise CannotPreview("The profile or `preview_url` holds no valid address.") from None


def _read(connection: DbtCoreConnection, is_trusted: bool) -> Login:
    variables, target = connection.environment(), connection.profile_target()
    if (kind := target.require("type")) != "postgres":
        raise CannotPreview(f"Previews run only on PostgreSQL, and this project builds on {kind}.")
    implied = {_DRIVER_VARIABLES[k]: v for k, v in variables.items() if k in _DRIVER_VARIABLES}
    address = production = implied | _parts(target.read(ADDRESS))
    if connection.preview_url:
        address = _parts(resolve_address(connection.preview_url))
        if address.get("dbname") != production["dbname"] or not address.get("user"):
            raise CannotPreview(
                f"`preview_url` must name a role, and the database {production['dbname']}."
            )
        variables = {k: value for k, value in variables.items() if k not in _DRIVER_VARIABLES}
    if not is_trusted:
        password = production.get("password")
        held = [k for k in connection.env if password and password in variables.get(k, "")]
        variables |= dict.fromkeys(held, "hidden") | connection.hidden_secrets()
        variables.pop("HOME", None)
    threads = int(target.get("threads") or 1)
    return Login(
        connection.name,
        target.profile,
        target.name,
        target.require("schema"),
        threads,
        bool(connection.preview_url),
        is_trusted,
        address,
        variables,
    )


def _parts(address: str) -> dict[str, str]:
    return {name: str(value) for name, value in conninfo_to_dict(address).items()}
