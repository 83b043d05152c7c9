"""The part of an asset's page where its owners say who may query it."""

from typing import Any

from django.shortcuts import get_object_or_404

from accounts.actors import Actor
from accounts.models import Agent, Person
from catalog import query_permissions
from catalog.models import Asset
from spellbook.pages.common import Action, PageRequest, as_id, posted


def permission_actions(request: PageRequest, asset: Asset) -> dict[str, Action]:
    def allow(actor: Actor) -> str:
        kind, _, pk = posted(request, "grantee").partition(":")
        grantee: Agent | Person = (
            get_object_or_404(Agent, pk=as_id(pk))
            if kind == "agent"
            else get_object_or_404(Person, pk=as_id(pk))
        )
        query_permissions.allow(actor, asset, grantee, on_all="on_all" in request.POST)
        return f"{grantee.name} may query it."

    def disallow(actor: Actor) -> str:
        query_permissions.disallow(actor, asset, as_id(posted(request, "permission")))
        return "The permission has ended."

    return {"allow_queries": allow, "disallow_queries": disallow}


def permission_context(request: PageRequest, asset: Asset) -> dict[str, Any]:
    return {
        "query_permissions": query_permissions.permissions_on(asset).order_by("pk"),
        "is_owner": request.user in query_permissions.responsible_people(asset),
        "is_for_owners_only": query_permissions.needs_formal_approval(asset),
        "agents": Agent.objects.filter(is_active=True).order_by("name"),
        "people": Person.objects.deciders().exclude(pk=request.user.pk).order_by("name"),
    }
