"""The tour without a browser: it leaves nothing out, and its templates' variables are sound."""

from types import SimpleNamespace

import pytest
from django.http import QueryDict
from django.template import Context, Engine

from tests.stack import tour
from tests.stack.template_variables import variable_faults
from tests.stack.test_accessibility import left_out


@pytest.mark.thorough
def test_no_page_has_an_undefined_or_shadowed_variable(request, clock, transactional_db):
    with variable_faults() as faults:
        sights = tour.everything(request)
    assert not faults, "\n".join(sorted(faults))
    assert left_out(sights) == [], "tests/stack/tour.py must visit these."


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("{{ titel }}", "titel is undefined"),
        ("{% if titel %}{% endif %}", "titel is undefined"),
        ("{% for row in rowz %}{% endfor %}", "rowz is undefined"),
        ("{% if step.kee %}{% endif %}", "kee is undefined"),
        ("{{ errors.title }}", "title is undefined"),
        ("{{ nobody.name }}", "name is undefined"),
        ("{% now 'Y' as title %}", "title is shadowed"),
        ("{% with title=1 %}{% endwith %}", "title is shadowed"),
        ("{% for step in rows %}{% endfor %}", "step is shadowed"),
        ("{# Optional: hint, size #}{{ hint }}{% if size %}{% endif %}", None),
        ("{{ errors.title|default:'' }}{% if nobody.name %}{% endif %}{{ query.q }}", None),
        ("{% for row in rows %}{% now 'Y' as year %}{% endfor %}", None),
    ],
)
def test_a_faulty_variable_is_named(source, fault):
    engine = Engine(loaders=[("django.template.loaders.locmem.Loader", {"page": source})])
    given = {"title": "A", "rows": [1, 2], "step": SimpleNamespace(key="a"), "nobody": None}
    with variable_faults() as faults:
        engine.get_template("page").render(Context(given | {"errors": {}, "query": QueryDict()}))
    assert faults == ({f"page:1: {fault}"} if fault else set())
