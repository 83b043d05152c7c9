"""Snowflake, through snowflake-connector-python, signed in with a key pair or a password."""

import os
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from cryptography.hazmat.primitives import serialization
from pydantic import Field, model_validator
from sqlglot import exp

from connectors.errors import ConnectorError, Unreachable
from connectors.spend.settings import CURRENCY_HINT, Currency, Price
from connectors.transport import http
from connectors.transport.addresses import TIMEOUT_SECONDS, resolve_address
from connectors.warehouses.base import collated, error_for, meaning_of, timed_out
from connectors.warehouses.hosted import HostedReader, HostedWarehouse, describing
from connectors.warehouses.metadata import TableMetadata
from core.secrets import Secret
from core.text import Line

# Snowflake gives most faults of a query one SQLSTATE, so its own numbers say more.
_AS_SQLSTATE = {904: "42703", 1003: "42601", 1044: "42846", 2140: "42883", 3001: "42501"}
_NOT_THERE = "The query names something that does not exist, or that the role may not see"
_MEANINGS = {"02000": _NOT_THERE, "42S02": _NOT_THERE}
_REMEDIES = {
    606: "has no warehouse to run on. Check its warehouse, and grant the role USAGE on it",
    90073: "cannot resume its warehouse, because a resource monitor's quota is spent",
    390186: "was refused its role. Grant that role to the user",
    390189: "was refused its role. Grant that role to the user",
    390201: "names a database or warehouse that the role may not use. Grant it USAGE",
    390422: "is not admitted from this machine. Add it to the network policy",
}
_SIGN_IN = (
    "could not sign in. Check its user, and its password or that the user's RSA_PUBLIC_KEY is this"
    " key's"
)


class SnowflakeConnection(HostedWarehouse):
    label = "Snowflake"
    kind: Literal["snowflake"]
    user: Line
    private_key: Secret | None = Field(None, description="In PEM.")
    passphrase: Secret | None = Field(None, description="If the private key has one.")
    password: Secret | None = Field(None, description="In place of a private key.")
    role: Line = Field(
        description="A role that only reads. Secondary roles are off for the session."
    )
    warehouse: Line = Field(description="Where its queries run.")
    database: Line = Field(description="For a table that is written as schema.table.")
    grant_role: Line | None = Field(None, description="The role in which the user grants access.")
    price_per_credit: Price | None = Field(None, description="With it, its spend is read.")
    currency: Currency | None = Field(None, description=CURRENCY_HINT)
    database_field = "database"

    @model_validator(mode="after")
    def _signs_in_one_way(self) -> Self:
        if bool(self.private_key) == bool(self.password):
            raise ValueError("needs either private_key or password.")
        return self

    @contextmanager
    def reader(self, timeout: int) -> Iterator["SnowflakeReader"]:
        # Otherwise signing in probes the cloud metadata addresses, to report where it runs.
        os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
        driver, url = self.driver("snowflake.connector"), urlsplit(resolve_address(self.url))
        reader = SnowflakeReader(self, timeout)
        with reader.calling():
            reader.session = driver.connect(
                account=(url.hostname or "").partition(".")[0],
                protocol=url.scheme,
                host=url.hostname,
                port=url.port or 443,
                user=self.user,
                **self._credentials(),
                role=self.role,
                secondary_roles="NONE",
                warehouse=self.warehouse,
                database=self.database,
                login_timeout=3 * TIMEOUT_SECONDS,
                request_timeout=TIMEOUT_SECONDS,
                query_timeout=timeout + TIMEOUT_SECONDS,
                retry_max_attempts=http.TRIES,
                retry_backoff_base_ms=max(1, round(http.FIRST_PAUSE_SECONDS * 1000)),
                client_store_temporary_credential=False,
                enable_server_session_keep_alive_auto_detection=False,
                client_out_of_band_telemetry_enabled=False,
                session_parameters={
                    "QUERY_TAG": "spellbook",
                    "STATEMENT_TIMEOUT_IN_SECONDS": timeout,
                    "TIMEZONE": "UTC",
                    "MULTI_STATEMENT_COUNT": 1,
                    "CLIENT_TELEMETRY_ENABLED": False,
                },
            )
        try:
            yield reader
        finally:
            with suppress(Exception):  # The results are read, and the session will expire.
                reader.session.close()

    def _credentials(self) -> dict[str, Any]:
        if self.private_key:
            return {"authenticator": "SNOWFLAKE_JWT", "private_key": self._key(self.private_key)}
        return {"password": self.secret(self.password or "")}

    def _key(self, reference: str) -> bytes:
        passphrase = self.secret(self.passphrase).encode() if self.passphrase else None
        written = self.secret(reference).encode()
        try:
            if b"-----" in written:
                key = serialization.load_pem_private_key(written, passphrase)
            else:  # A dbt profile may hold it as DER in base64.
                key = serialization.load_der_private_key(b64decode(written), passphrase)
        except (ValueError, TypeError):
            raise Unreachable(
                f"The private_key of “{self.name}” is not a PEM key, or its passphrase is wrong."
            ) from None
        return key.private_bytes(
            serialization.Encoding.DER,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )


class SnowflakeReader(HostedReader):
    dialect = "snowflake"
    types = "data_type character_maximum_length numeric_precision numeric_scale"
    session: Any

    def fold(self, name: str) -> str:
        return name.upper()

    def adapt(self, node: exp.Expr) -> exp.Expr:
        match node:
            case exp.RegexpLike():
                # Here a pattern must match the whole value. With "s", a dot matches a new line.
                anywhere = exp.Literal.string(f".*({node.expression.name}).*")
                flag = exp.Literal.string("s")
                return exp.RegexpLike(this=collated(node.this, ""), expression=anywhere, flag=flag)
            case exp.Tuple():
                # COUNT(DISTINCT a, b) would skip a key that has a null in it.
                parts = [
                    exp.func("TO_VARIANT", part, dialect="snowflake") for part in node.expressions
                ]
                return exp.Anonymous(this="ARRAY_CONSTRUCT", expressions=parts)
        return node

    def metadata(self, table: exp.Table) -> TableMetadata | None:
        query = describing(table, "tables", "last_altered", "row_count")
        query = query.where(exp.column("table_type").eq("BASE TABLE"))
        for altered, rows in self.rows(query, limit=1):
            return TableMetadata(version=f"{altered} {rows}", rows=rows, size=rows or 0)
        return None

    def execute(self, query: str, limit: int) -> list[Any]:
        with self.session.cursor() as cursor:
            return list(cursor.execute(query).fetchmany(limit))

    def explain(self, error: Exception) -> ConnectorError:
        number, state = getattr(error, "errno", None) or 0, getattr(error, "sqlstate", None) or ""
        if number == 604:
            return Unreachable("The query was cancelled in Snowflake (Snowflake error 000604).")
        if state == "57014":
            return timed_out(self.timeout)
        if remedy := _REMEDIES.get(number, _SIGN_IN if number // 1000 == 390 else ""):
            return Unreachable(f"“{self.name}” {remedy} (Snowflake error {number}).")
        if state[:2] in ("", "08", "n/"):
            return self.busy() if "Too Many Requests" in str(error) else self.unreachable()
        state = _AS_SQLSTATE.get(number, state)
        return error_for(state, f"{meaning_of(state, _MEANINGS)} (Snowflake error {number:06}).")
