from collections import defaultdict
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from approvals.models import Request
from integrations.models import Delivery, Rota, Service


def deliveries_for(requests: list[Request]) -> dict[int, list[Delivery]]:
    """For each request, the first message to its approver, by each service, that followed it."""
    asks = Delivery.objects.filter(
        kind=Delivery.Kind.ASK,
        case__in={each.requirement.step.proposal.case_id for each in requests},
    ).exclude(status=Delivery.Status.SKIPPED, error="")
    found: dict[int, dict[int, Delivery]] = defaultdict(dict)
    for delivery in asks.select_related("service__connection").order_by("pk"):
        for request in requests:
            is_after = delivery.finished_at is None or delivery.finished_at >= request.opened_at
            if delivery.person_id == request.approver_id and is_after:
                found[request.pk].setdefault(delivery.service_id, delivery)
    return {request.pk: list(found[request.pk].values()) for request in requests}


def failing_deliveries() -> QuerySet[Delivery]:
    troubled = Q(status=Delivery.Status.FAILED) | (Q(finished_at=None) & ~Q(error=""))
    found = Delivery.objects.filter(troubled)
    return found.select_related("service__connection", "case", "person").order_by("-pk")


@dataclass(frozen=True)
class Health:
    service: Service
    waiting: int
    troubled: int
    last_sent: Delivery | None
    last_test: Delivery | None
    rotas: list[Rota]

    @property
    def is_in_trouble(self) -> bool:
        return bool(self.troubled or self.service.problem or any(r.error for r in self.rotas))

    def state(self) -> list[object]:
        """Differs whenever the page would."""
        latest = [each and [each.pk, each.status] for each in (self.last_sent, self.last_test)]
        return [self.waiting, self.service.problem, latest, [str(r.due_at) for r in self.rotas]]


def health() -> list[Health]:
    return [
        Health(
            service=service,
            waiting=service.deliveries.filter(finished_at=None).count(),
            troubled=failing_deliveries().filter(service=service).count(),
            last_sent=service.deliveries.filter(status="sent").order_by("-finished_at").first(),
            last_test=service.deliveries.filter(kind=Delivery.Kind.TEST).last(),
            rotas=list(service.rotas.select_related("team")),
        )
        for service in Service.objects.select_related("connection").order_by("pk")
    ]
