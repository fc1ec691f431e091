"""Clauses of the query DSL that OpenSearch and Elasticsearch share, for the fields that an index has.

Analysed text is indexed as words, so a search for plain text has two clauses: one for the documents that may
hold it, which are checked after reading, and one for those that surely do, which can be counted unread.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from infra.core.errors import SourceUnreadable
from infra.logsources.base import QUOTABLE
from infra.logsources.documents import TIME_FIELDS, FieldRole, use_of

Clause = dict[str, Any]

_TEXT = {"text", "match_only_text"}
_KEYWORD = {"keyword", "constant_keyword", "wildcard"}
_DATE = {"date", "date_nanos"}
_SEARCHED = (FieldRole.MESSAGE, FieldRole.TRACE, FieldRole.LEVEL, FieldRole.OWN)
# A query may have 1,024 clauses in all.
_MOST_FIELDS = 80
_MOST_WORDS = 3
_MOST_EXCLUSIONS = 600

_TERM = re.compile(
    r'\s*([\w@][\w.@/-]*)[:=](?:"([^"\\]+)"|([^\s"\\*?()\[\]{}<>~^&|]+))(?:\s+AND\s|\s*&+|\s|$)'
)
_WORD = re.compile(r"[a-z0-9]+|[^\W_a-z0-9]+")  # no tokenizer in common use splits one


class IndexFields:
    """From the reply of _field_caps. A field has several types if the indices disagree."""

    def __init__(self, capabilities: Mapping[str, Mapping[str, Any]]) -> None:
        nested = tuple(f"{name}." for name, kinds in capabilities.items() if "nested" in kinds)
        leaves = {  # `host` is text in Logstash's indices, and an object in those of Beats
            name: {kind: each for kind, each in kinds.items() if kind != "object"}
            for name, kinds in capabilities.items()
            if not name.startswith(("_", *nested))
        }
        self._types = {
            name: set(kinds)
            for name, kinds in leaves.items()
            if kinds and all(kind.get("searchable") for kind in kinds.values())
        }
        self._dates = [name for name, types in self._types.items() if types & _DATE]
        self._subfields = {name for name in self._types if self._is_string(name.rpartition(".")[0])}
        self.time = ""

    def __contains__(self, name: str) -> bool:
        return name in self._types

    @property
    def names(self) -> set[str]:
        return self._types.keys() - self._subfields

    def is_whole_number(self, name: str) -> bool:
        return self._types.get(name) == {"long"}

    def choose_time(self, present: Collection[str] | None = None) -> None:
        """The usual name, or else the only date; among those `present` in a document, if there are any."""
        dates = [name for name in self._dates if name in (present or ())] or self._dates
        usual = [name for name in TIME_FIELDS if name in dates]
        if not usual and len(dates) != 1:
            raise SourceUnreadable(
                "I cannot tell which field of these indices is the time.",
                "Map @timestamp as a date, or as an alias of the date to use.",
            )
        self.time = (usual or dates)[0]

    @property
    def has_nanoseconds(self) -> bool:
        return "date_nanos" in self._types[self.time]

    def filtering(self, text: str) -> list[Clause]:
        """The part of an address after `?`, which is configuration and so may be query syntax."""
        if (terms := exact_terms(text)) is None:
            return [{"query_string": {"query": text, "default_operator": "AND"}}]
        return [any_of([self._equal(each, value) for each in self.meant_by(name)]) for name, value in terms]

    def meant_by(self, name: str) -> list[str]:
        """In ECS and OpenTelemetry, `service` is an object with a name in it."""
        spellings = [f"{name}.name"] + [name] * (name not in self)
        return [each for each in self._types if each == name or use_of(each).name in spellings] or [name]

    def with_any_word(self, words: Sequence[str]) -> Clause:
        """Whole words only, which is fast and close enough to show when trouble began."""
        fields = self._strings(FieldRole.MESSAGE, FieldRole.LEVEL, FieldRole.TRACE)
        spellings = (each for word in words for each in (word, word.upper()))  # a level is often a keyword
        return any_of([_phrase(fields, each) for each in spellings if fields])

    def excluding(self, phrases: Sequence[str]) -> list[Clause]:
        fields = self._strings(FieldRole.MESSAGE)
        return [
            _phrase([field], phrase) if self._types[field] & _TEXT else _wildcard(field, _escaped(phrase))
            for phrase in filter(QUOTABLE.fullmatch, phrases)
            for field in fields
        ][:_MOST_EXCLUSIONS]

    def searched(self, seen: Collection[str], constant: Collection[str]) -> tuple[list[str], str]:
        """The fields to look in for text, given those `seen` in use, and what that leaves out."""
        shown = [name for name in self._types if _is_shown(name, constant) and name not in self._subfields]
        used = [name for name in shown if name in seen or use_of(name).role is not FieldRole.OWN]
        fields = shown if len(shown) <= _MOST_FIELDS else used[:_MOST_FIELDS]
        unindexed = sorted(name for name in seen if name not in self and _is_shown(name, constant))
        long = [
            each
            for each in self._strings(FieldRole.MESSAGE, FieldRole.TRACE)
            if self._types[each] == {"keyword"}
        ]
        if unindexed:
            return fields, f"{', '.join(unindexed[:3])} is not indexed, so it was not searched."
        if long:
            return fields, f"{long[0]} is a keyword, so its long values may not have been searched."
        if len(fields) < len(shown):
            return fields, f"Only {len(fields)} fields in common use were searched, of {len(shown):,}."
        return fields, ""

    def misses_numbers(self, text: str, fields: Sequence[str]) -> bool:
        """Part of a number or of an IP address cannot be looked up."""
        others = any(not self._is_string(name) for name in fields)
        return others and bool(re.fullmatch(r"[\d.:-]*\d[\d.:-]*m?s?", text.strip()))

    def may_hold(self, text: str, fields: Sequence[str], *, closely: bool = False) -> Clause | None:
        """Every document whose text holds `text`, and perhaps others. None if that could be any."""
        piece = max(re.split(r'["\\\n|]', text.lower()), key=len).strip()  # these may be of our own layout
        key, equals, value = piece.partition("=")
        if not (words := sorted(_WORD.findall(piece), key=len, reverse=True)[:_MOST_WORDS]):
            return None
        clauses = [self._may_be_in(field, piece, words, closely) for field in fields]
        named = key.rpartition(" ")[2] if equals else piece
        for field in (field for field in fields if use_of(field).role in (FieldRole.LEVEL, FieldRole.OWN)):
            name = use_of(field).name.lower()
            if name.endswith(named) if equals else named in name:
                start = _WORD.match(value) if self._is_string(field) else None
                clauses.append(
                    self._may_be_in(field, start[0], [start[0]], False) if start else _exists(field)
                )
        return any_of(clauses)

    def surely_holds(self, text: str, fields: Sequence[str]) -> Clause:
        clauses = []
        for field in filter(self._is_string, fields):
            if self._types[field] <= _KEYWORD or _WORD.fullmatch(text.lower()):
                clauses.append(_wildcard(field, _escaped(text.lower())))
            elif whole := self._whole(field):
                clauses.append(_wildcard(whole, _escaped(text)))
        return any_of(clauses)

    def holds_phrase(self, text: str, fields: Sequence[str]) -> Clause:
        """For text with no keyword beside it, as ECS maps it. Its words in a row are all that can be seen."""
        analysed = [each for each in fields if self._types[each] <= _TEXT]
        return any_of([self.surely_holds(text, fields), *(_phrase([each], text) for each in analysed)])

    def grouping(self, name: str, seen: Collection[str]) -> str | None:
        """The field whose values are kept whole, for a name as it is typed or shown."""
        wanted = tuple(f".{name.lower()}{ending}" for ending in ("", ".name", "_name"))
        fitting = [
            each
            for each in self.names
            if use_of(each).role not in (FieldRole.MESSAGE, FieldRole.TRACE)
            and any(f".{spelling.lower()}".endswith(wanted) for spelling in (each, use_of(each).name))
            and not self._types[each] & _DATE
        ]
        fitting.sort(key=lambda each: (each not in seen, name not in (each, use_of(each).name), each))
        return next((self._whole(each) or each for each in fitting), None)

    def _may_be_in(self, field: str, text: str, words: list[str], closely: bool) -> Clause:
        if not self._is_string(field):
            return {"match": {field: {"query": text, "lenient": True}}}
        any_case = "".join("?" if not each.isascii() else _escaped(each) for each in text)
        if self._types[field] <= _KEYWORD:
            return _wildcard(field, any_case)
        # An analyser that stems or drops words defeats the wildcard, but then does the same to the match.
        analysed = {"operator": "and", "zero_terms_query": "all"}
        each_word = [
            any_of([_wildcard(field, word), {"match": {field: {"query": word, **analysed}}}])
            for word in words
        ]
        if closely and len(_WORD.findall(text)) > 1 and (whole := self._whole(field)):
            too_long = {"bool": {"filter": each_word, "must_not": _exists(whole)}}
            return any_of([_wildcard(whole, any_case), too_long])
        return {"bool": {"filter": each_word}}

    def _equal(self, field: str, value: str) -> Clause:
        """As words, `checkout` would also match `checkout-worker`."""
        if use_of(field).role is FieldRole.MESSAGE or not (whole := self._whole(field)):
            return _phrase([field], value)
        elsewhere = {"bool": {"filter": _phrase([field], value), "must_not": _exists(whole)}}
        return any_of([{"term": {whole: {"value": value, "case_insensitive": True}}}, elsewhere])

    def _whole(self, field: str) -> str | None:
        return next((each for each in (f"{field}.keyword", f"{field}.raw") if each in self), None)

    def _is_string(self, field: str) -> bool:
        return field in self and self._types[field] <= _TEXT | _KEYWORD

    def _strings(self, *roles: FieldRole) -> list[str]:
        return [name for name in self._types if use_of(name).role in roles and self._is_string(name)]


def exact_terms(text: str) -> list[tuple[str, str]] | None:
    """The pairs of a filter such as `service:checkout env:prod`. None for any other."""
    terms, place, text = [], 0, text.strip()
    while term := _TERM.match(text, place):
        terms.append((term[1], term[2] or term[3]))
        place = term.end()
    return terms if place == len(text) and all(name != "_exists_" for name, _ in terms) else None


def any_of(clauses: list[Clause]) -> Clause:
    return {"bool": {"should": clauses, "minimum_should_match": 1}} if clauses else {"match_none": {}}


def _is_shown(field: str, constant: Collection[str]) -> bool:
    role = use_of(field).role
    return role in _SEARCHED and not (role is FieldRole.OWN and field in constant)


def _phrase(fields: list[str], text: str) -> Clause:
    return {"multi_match": {"query": text, "fields": fields, "type": "phrase", "lenient": True}}


def _wildcard(field: str, pattern: str) -> Clause:
    return {"wildcard": {field: {"value": f"*{pattern}*", "case_insensitive": True}}}


def _exists(field: str) -> Clause:
    return {"exists": {"field": field}}


def _escaped(text: str) -> str:
    return re.sub(r"[\\*?]", r"\\\g<0>", text)
