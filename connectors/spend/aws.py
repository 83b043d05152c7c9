"""An AWS account's bill by service, from Cost Explorer, which charges for each page."""

from collections.abc import Collection, Iterator
from contextlib import closing
from datetime import date, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any, Literal

from pydantic import Field

from connectors.drivers import DriverConnector
from connectors.errors import ConnectorError, Unreachable
from connectors.spend.base import SpendSource, Usage
from connectors.transport.addresses import TIMEOUT_SECONDS, ServiceAddress, resolve_address
from core.periods import midnight
from core.secrets import Secret

METRIC = "UnblendedCost"
MAX_PAGES = 50
_REMEDIES = {
    "AccessDeniedException": "It lacks a privilege. Allow its user ce:GetCostAndUsage.",
    "DataUnavailableException": "Cost Explorer has no data yet. Enable it, and wait a day.",
    "LimitExceededException": "Cost Explorer is limiting the rate of calls.",
    "UnrecognizedClientException": "AWS refused its access key.",
    "InvalidSignatureException": "AWS refused its secret key, or this machine's clock is wrong.",
}


class AwsCostsConnection(DriverConnector):
    label, extra = "AWS Cost Explorer", "aws"
    kind: Literal["aws_costs"]
    url: ServiceAddress = "https://ce.us-east-1.amazonaws.com"
    access_key_id: Secret = Field(description="Of an identity that has ce:GetCostAndUsage.")
    secret_access_key: Secret
    test_every = timedelta(days=1)

    def test(self) -> str:
        self.client().close()
        return "has its driver and keys. Calls cost money, so only the daily read tries them."

    def client(self) -> Any:
        sessions, config = self.driver("botocore.session"), self.driver("botocore.config")
        # With these, it reads no profile of the account that Spellbook runs as.
        no_files = (None, None, "", None)
        unset = {"profile": (None, None, None, None), "config_file": no_files}
        return sessions.Session(unset | {"credentials_file": no_files}).create_client(
            "ce",
            region_name="us-east-1",
            endpoint_url=resolve_address(self.url),
            aws_access_key_id=self.secret(self.access_key_id),
            aws_secret_access_key=self.secret(self.secret_access_key),
            config=config.Config(
                connect_timeout=TIMEOUT_SECONDS,
                read_timeout=6 * TIMEOUT_SECONDS,
                defaults_mode="standard",
                retries={"mode": "standard", "total_max_attempts": 2},
            ),
        )


class AwsSpend(SpendSource):
    read_every = delay = timedelta(days=1)
    # Credits, refunds and tax are added until the month's invoice is final.
    restates_for = timedelta(days=40)
    keeps = timedelta(days=360)
    days_per_read = 366

    def __init__(self, connection: AwsCostsConnection) -> None:
        super().__init__()
        self._connection = connection

    def account(self) -> str:
        return f"{self._connection.url} {self._connection.access_key_id}"

    def usage(self, start: date, end: date, query_ids: Collection[str]) -> Iterator[Usage]:
        try:
            for page in self._pages(start, end):
                for day in page["ResultsByTime"]:
                    at = midnight(date.fromisoformat(day["TimePeriod"]["Start"]))
                    for group in day["Groups"]:
                        cost, service = group["Metrics"][METRIC], group["Keys"][0]
                        amount, unit = Decimal(cost["Amount"]), cost["Unit"]
                        yield Usage(at, amount, unit, Decimal(1), unit, "service", service=service)
        except (LookupError, ValueError, ArithmeticError):
            raise Unreachable("Cost Explorer gave no proper answer. Check its url.") from None

    def _pages(self, start: date, end: date) -> Iterator[dict[str, Any]]:
        request: dict[str, Any] = {
            "TimePeriod": {"Start": str(start), "End": str(end)},
            "Granularity": "DAILY",
            "Metrics": [METRIC],
            "GroupBy": [{"Type": "DIMENSION", "Key": "SERVICE"}],
        }
        with closing(self._connection.client()) as client:
            errors = import_module("botocore.exceptions")
            for _ in range(MAX_PAGES):
                try:
                    page = client.get_cost_and_usage(**request)
                except errors.ClientError as error:
                    code = error.response.get("Error", {}).get("Code", "")
                    remedy = _REMEDIES.get(code, "Cost Explorer refused the request.")
                    raise ConnectorError(remedy) from None
                except errors.BotoCoreError:
                    raise Unreachable("Cost Explorer gave no answer. Check its url.") from None
                yield page
                if not page.get("NextPageToken"):
                    return
                request["NextPageToken"] = page["NextPageToken"]
        raise ConnectorError(f"Cost Explorer had more than {MAX_PAGES} pages, each of them billed.")
