"""The kinds of check. Each is one module here, holding a subclass of BaseCheck with a `kind`."""

import operator
import pkgutil
from collections.abc import Iterable
from functools import reduce
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, get_args

from pydantic import Field, TypeAdapter

from checks.kinds.base import BaseCheck


def _find_kinds() -> dict[str, type[BaseCheck]]:
    modules = [import_module(each.name) for each in pkgutil.iter_modules(__path__, f"{__name__}.")]
    return {
        get_args(member.model_fields["kind"].annotation)[0]: member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type(BaseCheck))
        and issubclass(member, BaseCheck)
        and "kind" in member.model_fields
    }


def one_of(kinds: Iterable[type[BaseCheck]]) -> Any:
    """A type for pydantic, which chooses among these by `kind`."""
    return Annotated[reduce(operator.or_, kinds), Field(discriminator="kind")]


KINDS = _find_kinds()
if TYPE_CHECKING:
    CheckSpec = BaseCheck
else:
    CheckSpec = one_of(kind for kind in KINDS.values() if kind.is_listable)
_ANY_KIND: TypeAdapter[BaseCheck] = TypeAdapter(
    one_of(KINDS.values()), config={"defer_build": True}
)


def spec_of(rule: dict[str, Any]) -> BaseCheck:
    return _ANY_KIND.validate_python({"name": "-", "asset": "-", **rule})
