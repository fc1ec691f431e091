"""The named values in one event: those of JSON, of logfmt, and of a web server's access log."""

import re
from collections.abc import Iterator

import orjson

_DEEPEST = 4  # levels of nested JSON
_STRING = r'"(?:[^"\\]|\\.)*+"'
# JSON's pairs are here too, for an object that was cut short, or whose numbers were masked.
_PAIR = re.compile(
    rf'(?<![^\s,;(\[{{|"])([A-Za-z_@][\w.@-]{{0,63}})=({_STRING}|\'[^\']*\'|[^\s"]*)'
    rf'|"([\w.@-]{{1,64}})": ?({_STRING}|\[[a-z][\w -]*\]|[^\s,"{{}}\[\]]+)',
    re.DOTALL,
)
_REQUEST = re.compile(
    r"\b(?P<method>GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) {1,6}\"?(?P<path>(?:/|https?://)[^\s\"?]*)[^\s\"]*"
    r"(?: HTTP/[\d.]+)?\"?(?: (?P<status>[1-5]\d\d)\b(?: [\d-]+ \"[^\"]*\" \"(?P<user_agent>[^\"]*)\")?)?"
)
_CLIENT = re.compile(r"(?:(?P<host>\S+) )?(?P<client>\S+) - (?P<user>\S+) \[\d\d/")


def fields_of(text: str) -> dict[str, str]:
    """Nested names are joined with dots: `http.route`. Values are as written, so mask the text first."""
    if (start := text.find('{"')) >= 0 or (start := text.find('{ "')) >= 0:
        try:
            document = orjson.loads(text[start : text.rfind("}") + 1])
        except orjson.JSONDecodeError:
            pass
        else:
            return (_of_text(text[:start]) if start else {}) | dict(_flattened(document, "", _DEEPEST))
    return _of_text(text)


def _flattened(document: dict[str, object], prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    for name, value in document.items():
        if isinstance(value, str):
            yield prefix + name, value
        elif isinstance(value, dict) and depth:
            yield from _flattened(value, f"{prefix}{name}.", depth - 1)
        elif value is not None:
            only = value[0] if isinstance(value, list) and len(value) == 1 else value  # as a header's is
            yield prefix + name, only if isinstance(only, str) else orjson.dumps(only).decode()


def _of_text(text: str) -> dict[str, str]:
    fields = {}
    if request := _REQUEST.search(text):
        client = _CLIENT.match(text)
        found = (client.groupdict() if client else {}) | request.groupdict()
        fields = {name: value for name, value in found.items() if value and value != "-"}
    for name, value, json_name, json_value in _PAIR.findall(text):
        fields[name or json_name] = _unquoted(value or json_value)
    return fields


def _unquoted(value: str) -> str:
    if value.startswith('"'):
        try:
            return str(orjson.loads(value))
        except orjson.JSONDecodeError:
            return value[1:-1]
    return value[1:-1] if value.startswith("'") and value.endswith("'") else value.rstrip(",;")
