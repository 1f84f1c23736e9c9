"""Parses and formats the text of a filter: comparisons joined by `and`. The text is never evaluated as code."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, NoReturn

from ..errors import TrendtuiError


class Operator(StrEnum):
    """The operator of a comparison. Its value is its canonical spelling."""

    EQUAL = "="
    NOT_EQUAL = "!="
    LESS = "<"
    LESS_EQUAL = "<="
    GREATER = ">"
    GREATER_EQUAL = ">="
    IN = "in"
    NOT_IN = "not in"
    CONTAINS = "contains"
    NOT_CONTAINS = "not contains"
    MISSING = "is missing"
    NOT_MISSING = "is not missing"


_OPERATOR_BY_SYMBOL = {
    **{symbol: Operator(symbol) for symbol in ("=", "!=", "<", "<=", ">", ">=")},
    "==": Operator.EQUAL,
    "<>": Operator.NOT_EQUAL,
    "≠": Operator.NOT_EQUAL,
    "≤": Operator.LESS_EQUAL,
    "≥": Operator.GREATER_EQUAL,
}
_OPERATOR_KEYWORDS = ("in", "not", "is", "contains", "between")
_MISSING_KEYWORDS = ("missing", "null", "empty", "blank")
_CONJUNCTIONS = ("and", "or")
# An unquoted word. It contains a comma only as a thousands separator, and a quote only after its first character.
_WORD = r"""[^\s=<>!≠≤≥()\[\],"'`“‘](?:[^\s=<>!≠≤≥()\[\],]|(?<=\d),(?=\d{3}(?!\d)))*"""
_TOKEN_PATTERN = re.compile(
    r"""(?P<quoted>"(?:[^"]|"")*+"|'(?:[^']|'')*+'|`(?:[^`]|``)*+`|“[^”]*”|‘[^’]*’)"""
    rf"|(?P<symbol>[=<>!≠≤≥]+)|(?P<punctuation>[()\[\],])|(?P<word>{_WORD})|(?P<unclosed>\S)"
)
_WORDS_PATTERN = re.compile(rf"{_WORD}(?: {_WORD})*")
_EXAMPLE = "fee > 1% and region = West"


class FilterSyntaxError(TrendtuiError):
    """A filter cannot be parsed. `position` is the zero-based index of the offending character."""

    def __init__(self, text: str, position: int, problem: str) -> None:
        location = "at its end" if position >= len(text.rstrip()) else f"at character {position + 1}"
        super().__init__(f"Cannot read the filter {location}: {problem}.")
        self.position = position
        self.remedy = f"{location}, {problem}"


@dataclass(frozen=True)
class Comparison:
    """One condition. `column` and `values` are as typed: the column's type decides how a value is interpreted."""

    column: str
    operator: Operator
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        prefix = f"{quote_column(self.column)} {self.operator}"
        if self.operator in (Operator.IN, Operator.NOT_IN):
            elements = (_quote(value) if "," in value else quote_value(value) for value in self.values)
            return f"{prefix} ({', '.join(elements)})"
        return " ".join((prefix, *map(quote_value, self.values)))


@dataclass(frozen=True)
class Filter:
    """A conjunction of comparisons. `str` returns text that parses to an equal filter."""

    conditions: tuple[Comparison, ...]

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))


def parse_filter(text: str) -> Filter:
    """Return the filter parsed from `text`, or raise `FilterSyntaxError`."""
    return _Parser(text).parse()


def quote_column(name: str) -> str:
    """Return the column `name` as it must be typed in a filter."""
    return _quote_if_needed(name, (*_CONJUNCTIONS, *_OPERATOR_KEYWORDS))


def quote_value(value: str) -> str:
    """Return `value` as it must be typed after an operator."""
    return _quote_if_needed(value, _CONJUNCTIONS)


def _quote_if_needed(text: str, keywords: tuple[str, ...]) -> str:
    can_be_unquoted = _WORDS_PATTERN.fullmatch(text) and not set(text.lower().split()).intersection(keywords)
    return text if can_be_unquoted else _quote(text)


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


class _Token(NamedTuple):
    kind: str  # a group name of `_TOKEN_PATTERN`, or "end"
    text: str
    position: int

    @property
    def keyword(self) -> str:
        """The lowercase text, or "" for quoted text, which never matches a keyword."""
        return "" if self.kind == "quoted" else self.text.lower()


class _Parser:
    """A recursive-descent parser for one filter."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [
            _Token(match.lastgroup or "", match[0], match.start()) for match in _TOKEN_PATTERN.finditer(text)
        ]
        self._tokens.append(_Token("end", "", len(text)))
        self._index = 0

    @property
    def _token(self) -> _Token:
        return self._tokens[self._index]

    def parse(self) -> Filter:
        for token in self._tokens:
            if token.kind == "unclosed":
                self._raise_error(f"the quote {token.text} is not closed", token)
        conditions = self._parse_comparisons()
        while self._accept("and"):
            conditions += self._parse_comparisons()
        if self._token.keyword == "or":
            self._raise_error(
                "`or` is not supported. For several values of a column, write region in (East, West). "
                "Quote a value that contains the word"
            )
        if self._token.text == ",":
            self._raise_error(
                "unexpected comma. Join comparisons with `and`, list values as region in (East, West), "
                "write decimals with a point, and quote a value that contains a comma"
            )
        if self._token.kind != "end":
            self._raise_error(
                f"unexpected {self._token.text}. Join comparisons with `and`, and quote a value that has symbols"
            )
        return Filter(tuple(conditions))

    def _parse_comparisons(self) -> list[Comparison]:
        """Parse one comparison, or the two that `between` stands for."""
        if self._token.keyword == "not":
            self._raise_error("`not` cannot precede a comparison. Use !=, `not in` or `is not missing`")
        if self._token.text == "(":
            self._raise_error("parentheses only enclose a list. Join comparisons with `and`, without them")
        column = self._parse_text(f"a column name, as in {_EXAMPLE}", (*_CONJUNCTIONS, *_OPERATOR_KEYWORDS))
        if self._accept("between"):
            lower_bound = self._parse_value()
            if not self._accept("and"):
                self._raise_error("expected `and`, as in fee between 1% and 2%")
            return [
                Comparison(column, Operator.GREATER_EQUAL, (lower_bound,)),
                Comparison(column, Operator.LESS_EQUAL, (self._parse_value(),)),
            ]
        operator = self._parse_operator(column)
        if operator in (Operator.MISSING, Operator.NOT_MISSING):
            return [Comparison(column, operator)]
        is_list = operator in (Operator.IN, Operator.NOT_IN)
        return [Comparison(column, operator, self._parse_list() if is_list else (self._parse_value(),))]

    def _parse_operator(self, column: str) -> Operator:
        if operator := _OPERATOR_BY_SYMBOL.get(self._token.text):
            self._index += 1
            return operator
        if self._accept("is"):
            is_negated = self._accept("not")
            if not self._accept(*_MISSING_KEYWORDS):
                self._raise_error("expected `is missing` or `is not missing`. Compare values with = or !=")
            return Operator.NOT_MISSING if is_negated else Operator.MISSING
        is_negated = self._accept("not")
        if self._accept("in"):
            return Operator.NOT_IN if is_negated else Operator.IN
        if self._accept("contains"):
            return Operator.NOT_CONTAINS if is_negated else Operator.CONTAINS
        self._raise_error(
            f"expected =, !=, <, <=, >, >=, in, between, contains or `is missing` after {quote_column(column)}. "
            "Quote a name or value that has symbols or the word `and`"
        )

    def _parse_list(self) -> tuple[str, ...]:
        if not self._accept("(", "["):
            self._raise_error("expected a list in parentheses, as in region in (East, West)")
        values = []
        while True:
            if self._token.kind == "word" and "," in self._token.text:
                self._raise_error(
                    f"{self._token.text} is ambiguous in a list. "
                    "Put a space after a comma that separates values, and omit thousands separators"
                )
            values.append(self._parse_value(stop_words=()))
            if self._accept(")", "]"):
                return tuple(values)
            if not self._accept(","):
                self._raise_error("expected a comma or the closing parenthesis of the list")

    def _parse_value(self, stop_words: tuple[str, ...] = _CONJUNCTIONS) -> str:
        token = self._token
        if not (value := self._parse_text("a value", stop_words)):
            self._raise_error("the value is empty. Test for an empty cell with `is missing`", token)
        return value

    def _parse_text(self, expected: str, stop_words: tuple[str, ...]) -> str:
        """Parse quoted text, or words up to one of `stop_words`. The first word may be one, as in state = OR."""
        first_token = self._token
        if first_token.kind not in ("quoted", "word"):
            self._raise_error(f"expected {expected}")
        self._index += 1
        if first_token.kind == "quoted":
            quote = first_token.text[-1]
            return first_token.text[1:-1].replace(quote * 2, quote)
        words = [first_token.text]
        while self._token.kind == "word" and self._token.keyword not in stop_words:
            words.append(self._token.text)
            self._index += 1
        return " ".join(words)

    def _accept(self, *keywords: str) -> bool:
        """Consume the current token if it is one of `keywords`, and return whether it was."""
        if self._token.keyword not in keywords:
            return False
        self._index += 1
        return True

    def _raise_error(self, problem: str, token: _Token | None = None) -> NoReturn:
        raise FilterSyntaxError(self._text, (token or self._token).position, problem)
