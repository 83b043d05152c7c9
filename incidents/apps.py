from django.apps import AppConfig


class IncidentsConfig(AppConfig):
    name = "incidents"

    def ready(self) -> None:
        from checks import results
        from checks.monitors import relearning
        from incidents import unproven_normals
        from incidents.alerting import reported_results
        from incidents.case_kind import IncidentKind

        IncidentKind.register()
        results.receive_import.supply(reported_results.receive_import)
        relearning.faults_at_first_scan.supply(unproven_normals.faults_at_first_scan)
