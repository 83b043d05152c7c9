from tests.releases.surface import breaks, surface


def test_the_surface_reaches_into_every_kind_of_place():
    found = surface()
    for place, name in {
        "spellbook verify": "--key!",
        "spellbook import dbt": "--no-wait",
        "routes": "/integrations/alerts/{}/",
        "POST /api/v1/incidents/{id}/proposals takes.steps(sql)": "statement!",
        "GET /api/v1/proposals/{id} gives.steps.requests.status is": "withdrawn",
        "tool get_audit_trail takes": "since",
        "settings.connections(postgres)": "write_url",
        "environment": "SPELLBOOK_API_RATE",
        "event step.started.step.content.undo": "text!",
    }.items():
        assert name in found[place]


def test_only_a_lost_name_or_a_new_demand_breaks_a_release():
    released = {"a": ["kept!", "eased!", "optional"], "b": ["gone"]}
    today = {"a": ["kept!", "eased", "optional!", "added", "new!"], "c": ["other!"]}
    assert breaks(released, today) == ["a now needs optional!", "a now needs new!", "b lost gone"]
