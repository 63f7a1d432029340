"""Decides whether a user's SQL only reads the documented views.

The embedded engine has no users or grants, and `readonly` still lets a query read any table and,
through the scalar `file()`, local files. So the guard works on ClickHouse's own syntax tree, admits
only what it knows, and renames every table to one that exists nowhere but in the query.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from chainslo_storage.database import Database

Node = dict[str, Any]

VIEWS = ("runs", "spans")
PREFIX = "_chainslo_"

_NODES = frozenset(
    """
    SelectWithUnionQuery SelectIntersectExceptQuery SelectQuery Subquery WithElement ExpressionList
    Identifier Literal Function Asterisk QualifiedAsterisk ColumnsRegexpMatcher ColumnsListMatcher
    ColumnsTransformerList ColumnsExceptTransformer ColumnsReplaceTransformer
    ColumnsReplaceTransformerReplacement TablesInSelectQuery TablesInSelectQueryElement
    TableExpression TableIdentifier TableJoin ArrayJoin OrderByElement InterpolateElement
    WindowDefinition WindowListElement
    """.split()  # noqa: SIM905
)
_CLAUSES = {
    "out_file": "INTO OUTFILE is not allowed. Redirect the command's output instead.",
    "format_ast": "FORMAT is not allowed. Pass --format instead.",
    "table_function": "Table functions are not allowed. The tables are runs and spans.",
}
_REFUSALS = {
    "SetQuery": "SETTINGS is not allowed.",
    "QueryParameter": "Query parameters are not allowed.",
    "ColumnsApplyTransformer": "APPLY is not allowed.",
}
# Whole categories that compute from their arguments alone, and single functions from the others.
_CATEGORIES = [
    *("Aggregate Functions", "Arithmetic", "Arrays", "Bit", "Comparison", "Conditional"),
    *("Dates and Times", "Distance", "Encoding", "Hash", "JSON", "Logical", "Map", "Mathematical"),
    *("Null", "Rounding", "String", "String Replacement", "String Search", "String Splitting"),
    *("Tuple", "Type Conversion", "URL"),
]
_SINGLES = [
    *("arrayJoin", "bar", "caseWithExpression", "formatReadableQuantity", "formatReadableSize"),
    *("formatReadableTimeDelta", "now", "now64", "rand", "today", "toTypeName", "transform"),
    "yesterday",
]
_SYNTAX = frozenset({"lambda", "exists", "grouping", "untuple"})
_COMBINATORS = re.compile(r"(if|array|map|distinct|ornull|ordefault|foreach|argmin|argmax)$")
_MEMBERSHIP = re.compile(r"(global)?(not)?(null)?in(ignoreset)?")


class Refused(ValueError):
    """The query is wrong, too costly or not allowed. The message says which."""


@dataclass(frozen=True)
class Functions:
    """ClickHouse's function names, in lower case."""

    allowed: frozenset[str]
    aggregates: frozenset[str]
    higher_order: frozenset[str]
    forbidden: frozenset[str]

    def allows(self, name: str) -> bool:
        if name in self.allowed or name in _SYNTAX:
            return True
        if name in self.forbidden:
            return False
        while (bare := _COMBINATORS.sub("", name)) != name:
            if (name := bare) in self.aggregates:
                return True
        return False


def known_functions(parser: Database, server: Database) -> Functions:
    """Judge functions by the parser's list, since an older server's does not say what each does."""
    rows = parser.rows(
        """
        SELECT lower(name) AS key, is_aggregate, higher_order,
            if(alias_to = '', name, alias_to) IN (
                SELECT name FROM system.functions
                WHERE has({singles:Array(String)}, name) OR (
                    has({categories:Array(String)}, categories)
                    AND NOT startsWith(name, 'formatRow')
                    AND (is_aggregate OR ifNull(deterministic, 1))
                )
            ) AS allowed
        FROM system.functions
        """,
        {"singles": _SINGLES, "categories": _CATEGORIES},
    )
    harmless = {row["key"] for row in rows if row["allowed"]}
    # On the server, a harmless name may be a user's own function, or an alias of something else.
    theirs = server.plain_rows(
        "SELECT lower(name), lower(if(alias_to = '', name, alias_to)), origin = 'System' "
        "FROM system.functions"
    )
    forbidden = {row["key"] for row in rows} - harmless
    forbidden |= {key for key, real, built_in in theirs if not built_in or {key, real} - harmless}
    allowed = frozenset(harmless - forbidden)
    return Functions(
        allowed=allowed,
        aggregates=allowed & {row["key"] for row in rows if row["is_aggregate"]},
        higher_order=frozenset(row["key"] for row in rows if row["higher_order"]),
        forbidden=frozenset(forbidden),
    )


def confine(tree: Node, functions: Functions) -> None:
    """Raise `Refused`, or give every table in the tree the name `PREFIX` + its own."""
    if tree.get("type") != "SelectWithUnionQuery":
        raise Refused("Only a SELECT is allowed.")
    every = list(nodes(tree))
    named = {node["name"] for node in every if node["type"] == "WithElement"}
    if clash := named.intersection(VIEWS):
        raise Refused(f"Give the subquery another name than {min(clash)}.")
    tables = [table for node in every for table in _checked(node, functions)]
    for table in tables:
        if table["name"] not in (*VIEWS, *named) or "name_parts" in table:
            raise Refused(f"There is no table {table['name']}. The tables are runs and spans.")
    for table in tables:
        if table["type"] == "TableIdentifier":
            table.setdefault("alias", table["name"])
        table["name"] = PREFIX + table["name"]


def nodes(tree: object) -> Iterator[Node]:
    pending = [tree]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if "type" in value:
                yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _checked(node: Node, functions: Functions) -> list[Node]:
    """Check one node, and return those by which it names a table."""
    kind = node["type"]
    if kind not in _NODES:
        raise Refused(_REFUSALS.get(kind, f"This query uses {kind}, which is not allowed."))
    for clause, refusal in _CLAUSES.items():
        if clause in node:
            raise Refused(refusal)
    if any(PREFIX in str(node.get(key, "")) for key in ("name", "alias")):
        raise Refused(f"Names may not hold {PREFIX}.")
    if kind == "Function":
        return _checked_call(node, functions)
    return [node] if kind in ("TableIdentifier", "WithElement") else []


def _checked_call(call: Node, functions: Functions) -> list[Node]:
    name = call["name"].lower()
    arguments: list[Node] = call.get("arguments", {}).get("children", [])
    if _MEMBERSHIP.fullmatch(name):
        # What follows IN can be a table or a table function.
        right = arguments[-1] if arguments else {"type": "Literal"}
        if right["type"] == "Function" and right["name"] not in ("tuple", "array"):
            raise Refused("IN takes a list or a subquery. For an array, use has(array, value).")
        return [right] if right["type"] == "Identifier" else []
    if not functions.allows(name):
        raise Refused(f"The function {call['name']} is unknown, or not allowed here.")
    # A function's bare name can stand for a lambda.
    first = arguments[0] if len(arguments) > 1 and name in functions.higher_order else {}
    if first.get("type") == "Identifier" and first["name"].lower() in functions.forbidden:
        raise Refused(f"The function {first['name']} is not allowed here.")
    return []
