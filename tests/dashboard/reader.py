"""A person at the dashboard."""

import re
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

DESKTOP, PHONE = {"width": 1360, "height": 860}, {"width": 375, "height": 740}


class Reader:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.errors, self.foreign_requests = [], []
        page.on("console", lambda said: said.type == "error" and self.errors.append(said.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", self._check_origin)

    def open(self, address):
        response = self.page.goto(self.url + address)
        self.page.wait_for_selector("html[data-drawn]")
        return response

    def go(self, address):
        """Change page as Back or Forward would, which is quicker than loading it."""
        if self.page.url == "about:blank":
            return self.open(address)
        with self.redrawn():
            return self.page.evaluate(
                "to => { history.pushState(null, '', to); dispatchEvent(new Event('popstate')) }",
                address,
            )

    def click(self, locator):
        with self.redrawn():
            locator.click()

    def choose(self, control, option):
        self.page.locator(f"input[aria-label='{control}']").click()
        self.click(self.page.get_by_role("option", name=option, exact=True))

    def type(self, placeholder, text):
        field = self.page.get_by_placeholder(placeholder)
        field.fill(text)
        with self.redrawn():
            field.press("Enter")

    def back(self):
        with self.redrawn():
            self.page.go_back()

    def wait_for_refresh(self):
        """Move the browser's clock on, past any page's interval."""
        with self.redrawn():
            self.page.evaluate("() => { const now = Date.now; Date.now = () => now() + 61_000 }")

    @contextmanager
    def redrawn(self):
        before = self.page.locator("html").get_attribute("data-drawn")
        yield
        self.page.wait_for_selector(f"html:not([data-drawn='{before}'], .loading)")

    def figure(self, label):
        return self.page.locator(f".tile[data-figure='{label}'] .value")

    def row(self, card, text):
        return self.page.locator(f"#{card} tbody tr").filter(has_text=text)

    def cell(self, card, text, column):
        return self.row(card, text).locator(f"td[data-label='{column}']")

    def check_counts(self, site, at_least):
        """Each number that links to runs must be the length of that list."""
        links = self.page.locator("a[href^='/runs?']").evaluate_all(
            "links => links.map(link => [link.textContent, link.search])"
        )
        counts = {(int(m[1]), to) for s, to in links if (m := re.fullmatch(r"(\d+)( \D+)?", s))}
        assert len(counts) >= at_least
        for shown, query in counts:
            assert site.http.get(f"{site.url}/api/v1/runs{query}").json()["total"] == shown, query

    def plotted(self, chart):
        """Return a chart's traces and layout, once it is drawn."""
        plot = self.page.locator(f".chart.{chart} .js-plotly-plot:has(.main-svg)")
        return plot.evaluate("plot => [plot.data, plot.layout]")

    @property
    def query(self):
        return parse_qs(urlsplit(self.page.url).query, keep_blank_values=True)

    def _check_origin(self, request):
        if not request.url.startswith((f"{self.url}/", "data:", "blob:")):
            self.foreign_requests.append(request.url)
