"""YAML into plain values, with the line of every key.

Scalars stay text until the model reads them, so YAML never turns a step called `no` into false,
a token like 0123 into 83 or 9:30 into 570.
"""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from chainslo_server.config.auth_and_retention import Auth
from chainslo_server.config.mistakes import HIDDEN, Key, Mistake, is_plain

_VARIABLE = re.compile(r"\$(\$?)\{(?:([A-Za-z_]\w*)(?::-([^}]*))?\})?")
_COLON = re.compile(r"[ \t]*:")
_TAG = "tag:yaml.org,2002:"
_DEEPEST = 12


class Document:
    def __init__(self, text: str, environment: Mapping[str, str]) -> None:
        self.mistakes: list[Mistake] = []
        self.expanded: set[Key] = set()
        """Keys whose value came from the environment, and so may be a secret."""

        self.unresolved: set[Key] = set()
        """Keys whose value lacks a variable, and so is not worth checking further."""

        self._text, self._environment = text, environment
        self._bare: set[Key] = set()
        self._lines: dict[Key, int] = {}
        self.values: Any = None
        try:
            roots = [root for root in yaml.compose_all(text, yaml.SafeLoader) if root.value]
            self.values = self._value(roots[0], ()) if roots else None
        except yaml.YAMLError as error:
            self.mistakes.append(_syntax_mistake(error, text))
        except (ValueError, OverflowError):
            self.mistakes.append(Mistake((), "has a broken \\U escape. Use single quotes."))
        except RecursionError:
            self.mistakes.append(Mistake((), "is nested too deeply, or an alias holds itself."))
        else:
            for extra in roots[1:]:
                self._note((), "starts a second document. Remove the --- above.", extra)

    def line(self, key: Key) -> int | None:
        """Return the line of a key, or of the nearest block around it."""
        while key and key not in self._lines:
            key = key[:-1]
        return self._lines.get(key)

    def masked(self, key: Key) -> Key:
        """Hide what is no name, but a value that became a key: NEW in `{token: OLD, NEW}`."""
        return tuple(
            HIDDEN if key[: depth + 1] in self._bare or _is_among_secrets(key, depth) else part
            for depth, part in enumerate(key)
        )

    def _value(self, node: yaml.Node, key: Key) -> Any:
        if len(key) > _DEEPEST:
            raise RecursionError
        if not node.tag.startswith(_TAG):
            self._note(key, "has a YAML tag. Quote it, or use ${NAME} for a variable.", node)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._lines[(*key, index)] = item.start_mark.line + 1
            return [self._value(item, (*key, index)) for index, item in enumerate(node.value)]
        if node.tag == f"{_TAG}null":
            return None
        if re.fullmatch("[\u201c\u201d\u201e\u2018].*[\u201c\u201d\u2018\u2019]", node.value):
            self._note(key, 'is in curly quotes. Use straight ones: "like this".', node)
        return _VARIABLE.sub(lambda found: self._expand(found, key, node), node.value)

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        seen: dict[str, int] = {}
        for name_node, value_node in node.value:
            name = name_node.value
            if isinstance(name, str) and not _COLON.match(self._text, name_node.end_mark.index):
                self._bare.add((*key, name))
            if not isinstance(name, str):
                self._note(key, "has a key that is not a name. Put it in quotes.", name_node)
            elif name_node.tag == f"{_TAG}merge":
                merged = self._merged(value_node, key) | merged
            elif name in seen:
                problem = f"is already set on line {seen[name]}. Keep one of the two."
                self._note((*key, name), problem, name_node)
            else:
                seen[name] = self._lines[(*key, name)] = name_node.start_mark.line + 1
                own[name] = self._value(value_node, (*key, name))
        return merged | own

    def _merged(self, node: yaml.Node, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if isinstance(source, yaml.MappingNode):
                merged = self._mapping(source, key) | merged
            else:
                self._note(key, "merges something that has no keys. Write <<: *anchor.", node)
        return merged

    def _expand(self, found: re.Match[str], key: Key, node: yaml.Node) -> str:
        escaped, name, fallback = found.groups()
        if escaped:
            return found[0][1:]
        if name is None:
            self._note(key, "has a broken variable. Write ${NAME}, or $${ for plain text.", node)
            return found[0]
        self.expanded.add(key)
        value = self._environment.get(name) or fallback
        if value is None:
            self.unresolved.add(key)
            state = "empty" if name in self._environment else "not set"
            name = name if name.isupper() and is_plain(name.lower()) else HIDDEN
            fix = f"Set it, or write ${{{name}:-fallback}}."
            self._note(key, f"needs the variable {name}, which is {state}. {fix}", node)
        return value or ""

    def _note(self, key: Key, problem: str, node: yaml.Node) -> None:
        self.mistakes.append(Mistake(key, problem, node.start_mark.line + 1))


def _is_among_secrets(key: Key, depth: int) -> bool:
    if isinstance(key[depth], int) or depth == 0:
        return False
    return key[depth - 1] == "headers" or (key[0] == "auth" and key[depth] not in Auth.model_fields)


def _syntax_mistake(error: yaml.YAMLError, text: str) -> Mistake:
    """Describe it without PyYAML's excerpt of the line, which may hold a secret."""
    if isinstance(error, yaml.reader.ReaderError):
        line = text.count("\n", 0, error.position) + 1
        return Mistake((), "has a control character. Remove it.", line)
    mark = getattr(error, "problem_mark", None)
    source = "".join(text.split("\n")[max(mark.line - 1, 0) : mark.line + 1]) if mark else ""
    if "```" in source:
        fix = "Remove the Markdown code fence."
    elif "\t" in source:
        fix = "Use spaces, not tabs."
    elif "\u00a0" in source:
        fix = "Replace its non-breaking spaces with plain ones."
    elif re.search(r"""(?<!["'])\$\{""", source):
        fix = 'Inside braces or brackets, put variables in quotes: "${NAME}".'
    else:
        fix = "Check the indentation, quotes and brackets here and just above."
    problem = re.sub(r"(alias|handle) .*", r"\1", getattr(error, "problem", None) or "unreadable")
    return Mistake((), f"is not valid YAML ({problem}). {fix}", mark.line + 1 if mark else None)
