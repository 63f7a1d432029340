"""The frame around every page."""

import dash_mantine_components as dmc
from dash import dcc, html

from chainslo_dashboard import outcomes, parts
from chainslo_dashboard.address import Address
from chainslo_dashboard.visit import Node

_SECTIONS = {"Overview": "/", "Runs": "/runs", "Runaways": "/runaways", "Alerts": "/alerts"}
_FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", sans-serif'

# The script sets the theme before the first paint, so a dark page never flashes white.
INDEX = (
    """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>chainslo</title>
<link rel="icon" href="/assets/mark.svg">
<script>
const kept = localStorage.getItem("mantine-color-scheme-value");
const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
document.documentElement.dataset.mantineColorScheme = /dark|light/.test(kept) ? kept : usual;
</script>
{%css%}
<style>"""
    + outcomes.STYLE
    + """</style>
</head>
<body>
<noscript>The dashboard needs JavaScript. The same figures are under /api/v1.</noscript>
{%app_entry%}
{%config%}{%scripts%}{%renderer%}
</body>
</html>"""
)


def frame() -> Node:
    theme = dmc.ColorSchemeToggle(
        lightIcon=html.Span(className="icon sun"),
        darkIcon=html.Span(className="icon moon"),
        color="gray",
        size="lg",
        **parts.attributes(aria_label="Switch between light and dark"),
    )
    brand = html.A([html.Img(src="/assets/mark.svg", alt=""), "chainslo"], href="/", id="brand")
    bar = [brand, html.Nav(id="sections"), html.Div(id="session"), theme]
    lost = [
        "The server is not answering, so this page is out of date. ",
        html.A("Reload", href="", target="_self"),
    ]
    main = [
        html.Div(parts.banner(lost, "bad"), id="lost"),
        html.Div(id="heading"),
        html.Div(id="controls"),
        html.Div(id="body"),
    ]
    return dmc.MantineProvider(
        [
            html.Header(html.Div(bar), id="bar"),
            html.Main(main),
            dcc.Store(id="visit"),
            dcc.Store(id="drawn"),
        ],
        defaultColorScheme="auto",
        theme={"fontFamily": _FONT, "primaryColor": "indigo", "defaultRadius": 6},
    )


def sections(address: Address, is_admin: bool) -> Node:
    here = "/" + address.path.split("/")[1].replace("chain", "")
    return [
        html.A(
            title,
            href=str(address.to(path, ("environment",))),
            **parts.attributes(aria_current="page" if path == here else "false"),
        )
        for title, path in (_SECTIONS | ({"Audit": "/audit"} if is_admin else {})).items()
    ]


def session(updated: str, signed_in: bool, who: str | None) -> Node:
    sign_out = html.A("Sign out", href="/sign-out", target="_self", title=who or "")
    return [html.Span(updated, className="updated"), sign_out if signed_in else None]
