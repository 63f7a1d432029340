"""Asks for a dashboard page as its browser does, without a browser."""

from functools import cache


@cache
def _callback(server):
    [output] = (e["output"] for e in server.get("/_dash-dependencies") if "body." in e["output"])
    return output


def draw(server, address):
    outputs = [each.split(".") for each in _callback(server).strip(".").split("...")]
    visit = {"address": address, "origin": server.url, "narrow": False, "showing": None}
    request = {
        "output": _callback(server),
        "outputs": [{"id": name, "property": part} for name, part in outputs],
        "inputs": [{"id": "visit", "property": "data", "value": visit}],
        "changedPropIds": ["visit.data"],
    }
    return server.http.post(f"{server.url}/_dash-update-component", json=request).json()["response"]
