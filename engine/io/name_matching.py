"""Normalises column names and tickers, and matches them across notations."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from ..cache import cached_property
from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics
from .exchanges import US_EXCHANGE, split_ticker

MIN_DISTINCT_FRACTION = 0.9
INTEGER_PATTERN = re.compile(r"^(\d+)(?:[.,]0{1,2})?$")  # pandas writes 12345.0 in a column that has a blank

# Legal forms and share classes, which do not distinguish companies.
_GENERIC_NAME_PATTERN = re.compile(
    r"inc(orporated)?|corp(oration)?|co|cos|com|company|companies|ltd|limited|plc|ag|se|sa|nv|ab|asa|spa|the|and|of"
    r"|group|grp|holdings?|hldgs?|class|cl|common|stock|stk|ord(inary)?|shares?|shs|new|adr|etf|fund|trust|equity|.|\d+"
)
MIN_ABBREVIATION_LENGTH = 3


def fold_text(text: str) -> str:
    """Return `text` in lower case, without diacritics."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFD", text.casefold().replace("ł", "l"))
    return unicodedata.normalize(
        "NFKC", "".join(character for character in decomposed if not unicodedata.combining(character))
    )


@lru_cache(maxsize=2**16)
def tokenize_name(name: str) -> tuple[str, ...]:
    """Split a column name into lower-case tokens, without a numeric prefix or a bracketed unit.

    `5. adjClose (USD)` gives ("adj", "close"), whereas `Close (adjusted)` keeps both tokens.
    """
    if name.isascii() and name.isalnum() and name.isupper():  # fast path for thousands of tickers
        return (name.lower(),)
    stripped = re.sub(r"^\d[a-z]?\. |(?<=.)[(\[](?!(?i:(un)?adj\w*\.?)[)\]]).*?[)\]]", " ", name)
    return tuple(re.findall(r"[^\W_]+", fold_text(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stripped))))


class Vocabulary:
    """The names of one column role in order of priority, as regular expressions without spaces or punctuation."""

    TOKEN_SEPARATOR = ""

    def __init__(self, *parts: "str | Vocabulary") -> None:
        self._names: list[str] = []
        for part in parts:
            self._names += self._split_patterns(part) if isinstance(part, str) else part._names

    def _split_patterns(self, names: str) -> list[str]:
        return fold_text(names).split()

    def __str__(self) -> str:
        """Return a regular expression that matches any of the names."""
        return f"({'|'.join(self._names)})"

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(str(self))

    def __contains__(self, name: str) -> bool:
        return self._pattern.fullmatch(self.TOKEN_SEPARATOR.join(tokenize_name(name))) is not None

    def rank_name(self, name: str) -> int:
        """Return the priority of `name`, where lower is better. `name` must be in this vocabulary."""
        match = re.fullmatch(
            "|".join(f"({pattern})" for pattern in self._names),
            self.TOKEN_SEPARATOR.join(tokenize_name(name)),
        )
        assert match and match.lastindex
        return match.lastindex

    def find_matches(self, names: Iterable[str]) -> list[str]:
        """Return the `names` that are in this vocabulary, in order of priority."""
        return sorted(filter(self.__contains__, names), key=self.rank_name)

    def find_best_match(self, names: Iterable[str]) -> str | None:
        return next(iter(self.find_matches(names)), None)


class PhraseVocabulary(Vocabulary):
    """A vocabulary whose patterns respect token boundaries: `wt` matches a weight, and `growth` does not."""

    TOKEN_SEPARATOR = " "

    def _split_patterns(self, names: str) -> list[str]:
        return [names]


def normalize_id(text: str) -> str:
    """Strip a zero fraction from an integer ID, as in `12345.0`. Return any other text unchanged."""
    return INTEGER_PATTERN.sub(r"\1", text)


def is_ticker_like(name: str) -> bool:
    """Return whether `name` is 1 to 4 letters in a single case: PX, LOW or sum, but not Low or CLOSE."""
    return re.fullmatch(r"[A-Z]{1,4}|[a-z]{1,4}", name) is not None


@lru_cache(maxsize=2**16)  # a dated table has the same texts as of every date
def normalize_name(text: str) -> str:
    """Return a key that ignores case, spacing and trailing dots, so that `Energy`, `ENERGY` and `Energy.` are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def merge_name_variants(
    item_codes: np.ndarray, items: list[str], days: np.ndarray, diagnostics: list[Diagnostic]
) -> tuple[np.ndarray, list[str]]:
    """Merge items whose normalised names are equal, such as `alda` and `ALDA`, under the most frequent variant.

    Variants with rows on the same day, such as share classes BRKa and BRKA, stay separate. `item_codes` holds each
    row's index into `items`. Return the new codes and items, and append a diagnostic to `diagnostics`.
    """
    codes_by_name = defaultdict(list)
    for code, item in enumerate(items):
        codes_by_name[normalize_name(item)].append(code)
    if len(codes_by_name) == len(items):
        return item_codes, items
    target_codes, row_counts, merge_descriptions = np.arange(len(items)), np.bincount(item_codes), []
    for variant_codes in (codes for codes in codes_by_name.values() if len(codes) > 1):
        variant_days = days[np.isin(item_codes, variant_codes)]
        if len(np.unique(variant_days)) == len(variant_days):
            target_codes[variant_codes] = canonical_code = variant_codes[row_counts[variant_codes].argmax()]
            merge_descriptions += [
                f"{items[code]} as {items[canonical_code]}"
                for code in variant_codes
                if code != canonical_code
            ]
    diagnostics += build_list_diagnostics("read", "Read as one item", merge_descriptions)
    retained_codes, target_codes = np.unique(target_codes, return_inverse=True)
    return target_codes[item_codes], [items[code] for code in retained_codes]


def find_name_index(requested_name: str, names: Sequence[str]) -> int | None:
    """Return the index of `requested_name` in `names`, or None.

    An exact match is preferred, then one that ignores case, then one that also ignores punctuation.
    """
    for normalize in (str, fold_text, _strip_non_alphanumeric, lambda name: tokenize_name(name) or name):
        normalized_names = [normalize(name) for name in names]
        if normalize(requested_name) in normalized_names:
            return normalized_names.index(normalize(requested_name))
    return None


def _strip_non_alphanumeric(name: str) -> str:
    return re.sub(r"[\W_]", "", fold_text(name)) or name


def deduplicate_names(names: list[str]) -> list[str]:
    """Return `names` with a numeric suffix on each duplicate: x, x (2)."""
    occurrence_counts: Counter[str] = Counter()
    original_names, unique_names = set(names), []
    if len(original_names) == len(names):
        return names
    for name in names:
        occurrence_counts[name] += 1
        while occurrence_counts[name] > 1 and f"{name} ({occurrence_counts[name]})" in original_names:
            occurrence_counts[name] += 1
        unique_names.append(name if occurrence_counts[name] == 1 else f"{name} ({occurrence_counts[name]})")
    return unique_names


def are_nearly_unique(distinct_count: int, row_count: int) -> bool:
    """Return whether `distinct_count` names can identify `row_count` rows, allowing for a few duplicates."""
    return distinct_count > MIN_DISTINCT_FRACTION * row_count


@lru_cache(maxsize=2**16)  # several match tiers normalise the same targets
def normalize_ticker(name: str) -> str:
    """Return `name` in upper case, with a dot for every separator and without leading zeros."""
    normalized = re.sub(r"[-._/\s]+", ".", normalize_id(name).strip(" :*").upper())
    return re.sub(r"^0+(?=\d+(\.|$))", "", normalized)  # Excel drops leading zeros


@lru_cache(maxsize=2**16)
def _strip_us_exchange(name: str) -> str:
    """Return the normalised ticker in Yahoo Finance notation, in which a US listing has no suffix."""
    symbol, exchange = split_ticker(name)
    return normalize_ticker(f"{symbol}.{exchange.suffix}" if exchange and exchange != US_EXCHANGE else symbol)


def _strip_any_exchange(name: str) -> str:
    """Return the normalised ticker without any exchange prefix or suffix."""
    return normalize_ticker(split_ticker(name)[0])


def _join_share_class(name: str) -> str:
    """Convert `BRK.B` to `BRKB`, as some brokers write it. Suffixes other than A, B and C are mostly exchanges."""
    return re.sub(r"\.(?=[ABC]$)", "", _strip_us_exchange(name))


# Each tier has a key function for the names and one for the targets. A foreign suffix is stripped from one side only,
# so that RIO.L matches RIO but never RIO.AX.
_MATCH_TIERS: list[tuple[Callable[[str], str], Callable[[str], str]]] = [
    (str, str),
    (normalize_ticker, normalize_ticker),
    (_strip_us_exchange, _strip_us_exchange),
    (_strip_any_exchange, normalize_ticker),
    (normalize_ticker, _strip_any_exchange),
    (_join_share_class, _join_share_class),
]


def match_names(names: Iterable[str], targets: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to its unique match in `targets`, omitting unmatched and ambiguous names."""
    targets, unmatched_names = list(dict.fromkeys(targets)), [name for name in dict.fromkeys(names) if name]
    matches: dict[str, str] = {}
    for to_name_key, to_target_key in _MATCH_TIERS:
        if not unmatched_names:
            break
        is_fuzzy_tier = {to_name_key, to_target_key} & {_strip_any_exchange, _join_share_class}
        matched_targets = set(matches.values()) if is_fuzzy_tier else set()
        targets_by_key, listings_by_key = defaultdict(list), defaultdict(set)
        for target in targets:
            targets_by_key[to_target_key(target)].append(target)
        key_by_name = {name: to_name_key(name) for name in unmatched_names}
        for name, key in key_by_name.items():
            listings_by_key[key].add(_strip_us_exchange(name) if to_name_key is _strip_any_exchange else key)
        for name, key in key_by_name.items():
            if (
                len(targets_by_key[key]) == 1
                and len(listings_by_key[key]) == 1
                and targets_by_key[key][0] not in matched_targets
            ):
                matches[name] = targets_by_key[key][0]
        unmatched_names = [name for name in unmatched_names if name not in matches]
    return matches


@lru_cache(maxsize=2**16)
def compare_company_names(stated_name: str, listed_name: str, symbol: str) -> bool | None:
    """Return whether two names of the ticker `symbol` can denote one company, or None if it is inconclusive.

    One shared word suffices, and it may be abbreviated: INTL BUSINESS MACHS is International Business Machines.
    """
    stated_words, listed_words = (
        [
            word
            for word in re.findall(r"[a-z\d]+", fold_text(name))
            if not _GENERIC_NAME_PATTERN.fullmatch(word)
        ]
        for name in (stated_name, listed_name)
    )
    symbol = symbol.lower()
    if not stated_words or not listed_words:
        return None
    for words, other_words in ((stated_words, listed_words), (listed_words, stated_words)):
        initials = "".join(word[0] for word in other_words)
        if initials.startswith(words[0]) or "".join(other_words).startswith("".join(words)):
            return True
        for word in words:
            # Any ticker abbreviates its company's name, so DTE Energy is no evidence for Deutsche Telekom.
            is_abbreviation = len(word) >= MIN_ABBREVIATION_LENGTH and word != symbol
            pattern = re.compile(".*".join(word) if is_abbreviation else f"{word}$")
            if any(map(pattern.match, other_words)):
                return True
    is_named_after_symbol = len(symbol) >= MIN_ABBREVIATION_LENGTH and stated_words[0].startswith(symbol)
    return None if is_named_after_symbol or [symbol] in (stated_words, listed_words) else False
