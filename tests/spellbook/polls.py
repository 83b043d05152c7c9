"""A live page as the script in the browser treats it."""

import re
from html import unescape
from html.parser import HTMLParser

POLL = {"HX-Request": "true"}


def poll_address(reply):
    found = re.search(r'id="poll" hx-get="([^"]+)"', reply.text)
    return found and unescape(found[1])


class _Regions(HTMLParser):
    """What is in each `data-live` element, but for relative times and CSRF tokens."""

    def __init__(self):
        super().__init__()
        self.found, self._open, self._in_time = {}, [], False

    def handle_starttag(self, tag, attrs):
        given, self._in_time = dict(attrs), tag == "time"
        if given.get("name") != "csrfmiddlewaretoken":
            self._keep(self.get_starttag_text())
        if "data-live" in given:
            self.found[given["id"]] = []
        if tag in ("div", "section", "header", "span", "dl"):
            self._open.append(given["id"] if "data-live" in given else None)

    def handle_endtag(self, tag):
        self._in_time = False
        if tag in ("div", "section", "header", "span", "dl"):
            self._open.pop()

    def handle_data(self, data):
        if not self._in_time:
            self._keep(data.strip())

    def _keep(self, text):
        for name in filter(None, self._open):
            self.found[name].append(text)


def live_regions(reply):
    parser = _Regions()
    parser.feed(reply.text)
    return parser.found
