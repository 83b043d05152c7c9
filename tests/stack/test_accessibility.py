"""axe, in Chromium, on every page. Django's test client fetches them, so no server is needed."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.template.loader import render_to_string
from django.urls import URLPattern
from django_htmx import __path__ as htmx_folders

from demo.urls import urlpatterns
from tests.stack import tour
from tests.stack.tour import ROOT

NOT_PAGES = {
    *("receipt_file", "public_key", "changes_file", "log_file", "spend_file", "archive_file"),
    *("slack", "pagerduty", "alert_webhook", "github"),
    *("mcp", "api_metadata", "mcp_metadata", "metrics", "healthz"),
    *("passkey_sign_in", "to_localhost", "at_localhost"),
    *("sso_begin", "demo_role", "demo_outside"),  # These redirect.
}
STATIC = [ROOT / "static", ROOT / "demo/static", Path(htmx_folders[0], "static")]
# Every default rule, and the one of WCAG 2.2 that axe leaves off.
EVERY_RULE = {"rules": {"target-size": {"enabled": True}}}
# A scheme changes only colours, so at a width that has had every rule, these alone can differ.
COLOUR_RULES = {"runOnly": ["color-contrast", "link-in-text-block"]}
LOOKS = [
    (360, "light", EVERY_RULE),
    (360, "dark", COLOUR_RULES),
    (1280, "dark", EVERY_RULE),
    (1280, "light", COLOUR_RULES),
]
FAULTS = """async (rules) => {
    const {violations} = await axe.run({
        ...rules,
        resultTypes: ["violations"],
        reporter: "no-passes",
        selectors: false,
    });
    const faults = violations.flatMap(({id, nodes}) =>
        nodes.slice(0, 3).map((node) => `${id}: ${node.html.slice(0, 160)}`));
    const {scrollWidth, clientWidth} = document.documentElement;
    return scrollWidth > clientWidth ? [...faults, `scrolls sideways: ${scrollWidth} px`] : faults;
}"""
UNFOLD = "document.querySelectorAll('details:not(.popup)').forEach((fold) => (fold.open = true))"
SWAP = """(html) => {
    const fresh = new DOMParser().parseFromString(html, "text/html");
    document.title = fresh.title;
    document.body.replaceWith(fresh.body);
    scrollTo(0, 0);
    showTimes();
    htmx.process(document.body);
}"""


def frame(html):
    return re.sub("<title>.*</title>", "", html.partition("<body")[0], flags=re.DOTALL)


class Viewer:
    """Shows a page's HTML with the real styles and scripts. Nothing reaches the network."""

    def __init__(self, page):
        self.page, self._html = page, ""
        page.add_init_script(AXE_SCRIPT)
        page.route("**/*", self._serve)

    def _serve(self, route):
        path = urlsplit(route.request.url).path
        if route.request.is_navigation_request():
            route.fulfill(body=self._html, content_type="text/html; charset=utf-8")
        elif path.startswith("/static/"):
            files = [folder / path.removeprefix("/static/") for folder in STATIC]
            route.fulfill(path=next(file for file in files if file.exists()))
        else:
            route.fulfill(status=204)

    def show(self, html):
        # Loading axe takes longer than running it, so a page with the same head only swaps in.
        if frame(html) == frame(self._html):
            self.page.evaluate(SWAP, html)
        else:
            self._html = html
            self.page.goto("http://spellbook.test/")

    def look(self, width, scheme):
        self.page.set_viewport_size({"width": width, "height": 740})
        self.page.emulate_media(color_scheme=scheme)

    def faults(self, html):
        self.show(html)
        self.page.evaluate(UNFOLD)
        found = []
        for width, scheme, rules in LOOKS:
            self.look(width, scheme)
            found += [
                f"{width} px, {scheme}, {fault}" for fault in self.page.evaluate(FAULTS, rules)
            ]
        return found


@pytest.fixture
def sights(request, clock, transactional_db):
    """Request it before `page`: the ORM refuses to run beside Playwright's loop."""
    return tour.everything(request)


def left_out(sights):
    pages = [each for each in urlpatterns if isinstance(each, URLPattern)]
    routes = {str(each.pattern) for each in pages if each.name not in NOT_PAGES}
    templates = {*ROOT.glob("templates/**/*.html"), *ROOT.glob("demo/templates/**/*.html")}
    templates |= {*ROOT.glob("steps/**/*.html")}
    for sight in sights.values():
        routes.discard(sight.route)
        templates -= sight.templates
    return sorted([*routes, *(str(path.relative_to(ROOT)) for path in templates)])


@pytest.mark.thorough
def test_every_page_passes_axe_and_fits_its_screen(sights, page):
    assert left_out(sights) == [], "tests/stack/tour.py must visit these."
    viewer = Viewer(page)
    faults = [
        f"{name}, {fault}" for name, sight in sights.items() for fault in viewer.faults(sight.html)
    ]
    assert not faults, "\n".join(faults)


def test_a_page_that_the_tour_leaves_out_is_named():
    assert {"stop/", "demo/", "templates/stop.html"} < set(left_out({}))


@pytest.mark.thorough
def test_a_spoiled_page_is_found_out(page):
    sound = render_to_string("error.html", {"title": "Not found", "detail": "SPOILED"})
    viewer = Viewer(page)

    def looks_with(fault, markup):
        found = viewer.faults(sound.replace("SPOILED", markup))
        assert all(fault in each for each in found), found
        return [each.partition(f", {fault}")[0] for each in found]

    assert looks_with("", "Sound") == []
    assert looks_with("label", "<input>") == ["360 px, light", "1280 px, dark"]
    black, white = (f'<span style="color: {each}">Text</span>' for each in ("#000", "#eee"))
    assert looks_with("color-contrast", black) == ["360 px, dark", "1280 px, dark"]
    assert looks_with("color-contrast", white) == ["360 px, light", "1280 px, light"]
    wide = '<span style="display: block; width: 500px">Wide</span>'
    assert looks_with("scrolls sideways", wide) == ["360 px, light", "360 px, dark"]


def test_the_dark_scheme_sets_only_colours():
    sheets = "".join(file.read_text() for folder in STATIC for file in folder.rglob("*.css"))
    (dark,) = re.findall(r"prefers-color-scheme.*?\n}", sheets, re.DOTALL)
    assert re.findall(r"(\S+) {", dark) == ["dark)", ":root"]
    others = re.findall(r"([\w-]+): (?!#\w+;).*;", dark)
    assert others == ["--shadow", "--lift"]
