"""Parses date columns without time zone conversion, and infers their frequency."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import AmbiguousInputError, TrendtuiError
from .name_matching import fold_text

_MONTH_NAMES = (  # English, German, French, Spanish, Italian, Portuguese, Dutch, Nordic and Polish
    "jan januar january janv janvier ene enero gen gennaio janeiro januari sty",
    "feb februar february fev fevr fevrier febrero febbraio fevereiro februari lut",
    "mar march marz mrz mars marzo marco mrt maart",
    "apr april avr avril abr abril aprile kwi",
    "may mai mayo mag maggio maio mei maj",
    "jun june juni juin junio giu giugno junho cze",
    "jul july juli juil juillet julio lug luglio julho lip",
    "aug august aout ago agosto augustus augusti sie",
    "sep sept september septembre septiembre set settembre setembro wrz",
    "oct october okt oktober octobre octubre ott ottobre out outubro paz",
    "nov november novembre noviembre novembro lis",
    "dec december dez dezember decembre dic diciembre dicembre dezembro des gru",
)
MONTH_NUMBERS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
TIME_PATTERN = re.compile(
    r"(?:[t:]|,?\s+)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([ap]m)?"
    r"\s*(?:[a-z]{1,4}|[a-z]+/\w+)?\s*(?:[-+]\d\d:?(?:\d\d)?)?(?: \(.*\))?$"  # time zone name or offset
)
WEEKDAY_PATTERN = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+|^[a-z]+,\s+")
WEEK_RANGE_PATTERN = re.compile(r"^\d{4}-\d\d-\d\d/(?=\d{4})")  # a pandas week is dated by its last day
COMPACT_DATETIME_PATTERN = re.compile(r"^(\d{8})t?([01]\d|2[0-3])([0-5]\d)([0-5]\d)z?$")
_MATCH_NUMBER = re.compile(r"-?[0-9]{1,19}([.,][0-9]+)?([eE]\+?1[0-8])?").fullmatch
DATE_SEPARATOR = r"[-/.,\s]"
DATE_PATTERNS = [  # groups a and b are the day and the month, in an order inferred from the entire column
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"x?(?P<y>\d{4})[-/._\s年년]+(?P<m>\d\d?|[a-z]{3,})[-/._\s月월]+(?P<d>\d\d?)[.日일]?",
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)(?:\.0)?",
        r"(?P<a>\d\d?)(?P<mark>[-/.]) ?(?P<b>\d\d?)(?P=mark) ?(?P<y>\d{4}|\d\d)",
        rf"(?P<d>\d\d?)(?:st|nd|rd|th)?{DATE_SEPARATOR}*(?:de )?"
        rf"(?P<m>[a-z]{{3,}}){DATE_SEPARATOR}*(?:de )?(?P<y>\d{{4}}|\d\d)",
        rf"(?P<m>[a-z]{{3,}}){DATE_SEPARATOR}+(?P<d>\d\d?)(?:st|nd|rd|th)?{DATE_SEPARATOR}+(?P<y>\d{{4}}|\d\d)",
        rf"(?P<m>[a-z]{{3,}}){DATE_SEPARATOR}+'?(?P<y>\d{{4}}|\d\d)",
        r"(?P<y>(?:19|20)\d\d)[-/m](?P<m>\d\d?)",
        r"(?P<m>\d\d?)[-/](?P<y>(?:19|20)\d\d)",
        r"(?P<y>\d{4})[- ]?q(?P<q>[1-4])",
        r"(?P<y>(?:19|20)\d\d)-?w(?P<w>[0-4]\d|5[0-3])",
        r"q(?P<q>[1-4])[- ](?P<y>\d{4})",
    )
]
YEAR_MONTH_PATTERN = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(\.0)?")
ISO_DATETIME_PATTERN = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)?$"
DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
SECONDS_PER_DAY = 86_400
NAT_TIMESTAMP = int(np.iinfo(np.int64).min)  # the integer representation of NaT
NAT_CANDIDATES = (NAT_TIMESTAMP,) * len(DATE_ORDERS)
MIN_YEAR, MAX_YEAR = 1800, 2100
CENTURY_PIVOT = 50  # two-digit years run from 1950 to 2049
SERIAL_DAY_RANGE = (15_000, 70_000)  # 1941 to 2091 in Excel
MIN_UNIX_TIME = 1e8  # 1973; a smaller number is more likely a count
MAX_UNIX_TIME = (MAX_YEAR - 1970) * 365 * SECONDS_PER_DAY
EXCEL_EPOCH, EXCEL_1904_EPOCH, UNIX_EPOCH = (
    np.datetime64(day, "s") for day in ("1899-12-30", "1904-01-01", "1970-01-01")
)
STATA_EPOCH = np.datetime64("1960-01-01", "s")  # also SAS's; falls on the same weekday as the 1904 epoch
MAX_STATA_DAY = 30_000  # 2042 from the Stata epoch, and 1986 from the 1904 epoch

FREQUENCIES = {"daily": 252.0, "weekly": 52.0, "monthly": 12.0, "quarterly": 4.0, "yearly": 1.0}


@lru_cache(maxsize=2**16)  # the files of a directory mostly contain the same dates
def parse_timestamp_candidates(text: str) -> tuple[int, ...]:
    """Return the timestamp of `text` under each of `DATE_ORDERS`, or `NAT_TIMESTAMP` where it is not a valid date.

    Timestamps are in seconds since 1970. A time zone in `text` is ignored.
    """
    if not len("1/1/23") <= len(text) <= 80:
        return NAT_CANDIDATES
    normalized, seconds = WEEKDAY_PATTERN.sub("", fold_text(text).strip("' ")), 0
    normalized = COMPACT_DATETIME_PATTERN.sub(r"\1 \2:\3:\4", WEEK_RANGE_PATTERN.sub("", normalized))
    if time_match := TIME_PATTERN.search(normalized):
        hour = int(time_match[1]) % 12 + 12 * (time_match[4] == "pm") if time_match[4] else int(time_match[1])
        seconds = min(hour * 3600 + int(time_match[2]) * 60 + int(time_match[3] or 0), SECONDS_PER_DAY - 1)
        normalized = normalized[: time_match.start()]
    if (match := _match_date_pattern(normalized)) is None:
        return NAT_CANDIDATES
    fields = match.groupdict()
    if "w" in fields:  # an ISO week is dated by its Sunday, as a pandas week is
        sunday = date.fromisocalendar(int(fields["y"]), 1, 7) + timedelta(weeks=int(fields["w"]) - 1)
        return parse_timestamp_candidates(str(sunday))
    if "a" not in fields:
        month = fields.get("m") or str(3 * int(fields["q"]))
        return (_compute_timestamp(fields["y"], month, fields.get("d", "1"), seconds),) * len(DATE_ORDERS)
    a, b, year = fields["a"], fields["b"], fields["y"]
    ymd_timestamp = _compute_timestamp(a, b, year, seconds) if len(year) == 2 else NAT_TIMESTAMP
    return _compute_timestamp(year, b, a, seconds), _compute_timestamp(year, a, b, seconds), ymd_timestamp


def is_date(text: str) -> bool:
    return parse_timestamp_candidates(text) != NAT_CANDIDATES


def is_month_or_quarter(text: str) -> bool:
    """Return whether the date `text` has no day. `parse_dates` then gives the first day of its last month."""
    match = _match_date_pattern(fold_text(text).strip("' "))
    return match.groupdict().keys().isdisjoint("adw") if match else bool(YEAR_MONTH_PATTERN.fullmatch(text))


def _match_date_pattern(text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(text) for pattern in DATE_PATTERNS)), None)


def parse_year(digits: str) -> int:
    """Return the year that four or two `digits` denote."""
    return int(digits) if len(digits) == 4 else int(digits) + (2000 if int(digits) < CENTURY_PIVOT else 1900)


def _compute_timestamp(year: str, month: str, day: str, seconds: int) -> int:
    full_year = parse_year(year)
    try:
        days = (date(full_year, MONTH_NUMBERS.get(month) or int(month), int(day)) - date(1970, 1, 1)).days
    except ValueError:
        return NAT_TIMESTAMP
    return days * SECONDS_PER_DAY + seconds if MIN_YEAR - 100 < full_year < MAX_YEAR + 100 else NAT_TIMESTAMP


def parse_dates(
    source_name: str,
    texts: Sequence[str] | pa.StringArray,
    requested_order: str | None,
    has_1904_epoch: bool = False,
) -> tuple[np.ndarray, str | None]:
    """Parse the distinct date strings `texts` as datetime64[s], with NaT for invalid ones.

    Also return the date order, or None if no text depends on it. It is a key of `DATE_ORDERS`, as is the user's
    `requested_order`. If fewer than half of `texts` match a date pattern, they are parsed as numeric dates.
    """
    cells = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    first_text = cells[0].as_py() if len(cells) else ""
    with suppress(pa.ArrowInvalid):  # fast path: Arrow parses a column that is entirely ISO 8601
        if first_text[4:5] == "-" and len(first_text) == len("YYYY-MM-DD"):
            return cells.cast(pa.date32()).cast(pa.timestamp("s")).to_numpy(), None
        if first_text[4:5] == "-" and pc.all(pc.match_substring_regex(cells, ISO_DATETIME_PATTERN)).as_py():
            return pc.utf8_slice_codeunits(cells, 0, 19).cast(pa.timestamp("s")).to_numpy(), None
    date_texts = cells.to_pylist()
    candidates = np.fromiter(
        chain.from_iterable(map(parse_timestamp_candidates, date_texts)), np.int64
    ).reshape(-1, len(DATE_ORDERS))
    if 2 * np.count_nonzero(candidates.max(axis=1) > NAT_TIMESTAMP) < len(date_texts):
        return parse_numeric_dates(date_texts, has_1904_epoch), None
    timestamps_by_order = dict(zip(DATE_ORDERS, candidates.view("datetime64[s]").T, strict=True))
    is_ambiguous = candidates.min(axis=1) != candidates.max(axis=1)
    if not is_ambiguous.any():
        return timestamps_by_order["dmy"], None
    ambiguous_timestamps = {
        order: timestamps[is_ambiguous] for order, timestamps in timestamps_by_order.items()
    }
    order = _resolve_date_order(
        source_name, np.array(date_texts, dtype=object)[is_ambiguous], ambiguous_timestamps, requested_order
    )
    return timestamps_by_order[order], order


def _resolve_date_order(
    source_name: str,
    texts: np.ndarray,
    timestamps_by_order: dict[str, np.ndarray],
    requested_order: str | None,
) -> str:
    """Return the key of `DATE_ORDERS` under which all `texts` are valid dates.

    Raise `TrendtuiError` if there is none, and `AmbiguousInputError` if both day-first and month-first are
    plausible and `requested_order` is None.
    """

    def is_monotonic(order: str) -> bool:
        steps = np.diff(timestamps_by_order[order]).astype(int)
        return bool((steps > 0).all() or (steps < 0).all())

    valid_orders = [order for order in DATE_ORDERS if not np.isnat(timestamps_by_order[order]).any()]
    if "ymd" in valid_orders and (
        valid_orders == ["ymd"] or [*filter(is_monotonic, valid_orders)] == ["ymd"]
    ):
        return "ymd"
    valid_orders = [order for order in valid_orders if order != "ymd"]
    if not valid_orders:
        day_first, month_first = (texts[np.isnat(timestamps_by_order[order])][0] for order in ("mdy", "dmy"))
        raise TrendtuiError(
            f"{source_name} mixes date formats: {day_first} cannot be month first and {month_first} cannot "
            "be day first. Export it again with one format, preferably YYYY-MM-DD."
        )
    if len(valid_orders) == 1 or requested_order:
        return requested_order if requested_order and requested_order in valid_orders else valid_orders[0]
    ambiguous_texts = texts[timestamps_by_order["dmy"] != timestamps_by_order["mdy"]]
    # Dot-separated dates are never month-first.
    if not len(ambiguous_texts) or re.match(r"\d+\.", ambiguous_texts[0]):
        return "dmy"
    examples = {
        order: ", ".join(np.datetime_as_string(timestamps_by_order[order][:3], "D")) for order in valid_orders
    }
    choices = [(order, f"{DATE_ORDERS[order]}: {examples[order]}") for order in valid_orders]
    question = f"In {source_name}, do dates such as {ambiguous_texts[0]} put the day or the month first?"
    raise AmbiguousInputError(question, "date_order", choices)


def parse_numeric_dates(texts: Sequence[str], has_1904_epoch: bool = False) -> np.ndarray:
    """Parse numbers as years, YYYYMM, serial days or Unix times, depending on their median magnitude.

    Return datetime64[s], with NaT for texts that are invalid in the inferred format.
    """
    values = np.array([float(text.replace(",", ".")) if _MATCH_NUMBER(text) else np.nan for text in texts])
    dates = np.full(len(values), np.datetime64("NaT", "s"))
    median_magnitude = np.nanmedian(np.abs(values)) if np.isfinite(values).any() else 0
    if MIN_YEAR <= median_magnitude <= MAX_YEAR:
        is_valid = (values >= MIN_YEAR) & (values <= MAX_YEAR) & (values % 1 == 0)
        dates[is_valid] = (values[is_valid].astype(int) + 1 - 1970).astype("datetime64[Y]") - np.timedelta64(
            1, "D"
        )
    elif MIN_YEAR <= median_magnitude // 100 <= MAX_YEAR:
        years, months = np.divmod(values, 100)
        is_valid = (years >= MIN_YEAR) & (years <= MAX_YEAR) & (months >= 1) & (months <= 12)
        dates[is_valid] = (
            ((years[is_valid] - 1970) * 12 + months[is_valid] - 1).astype(int).astype("datetime64[M]")
        )
    elif SERIAL_DAY_RANGE[0] <= median_magnitude <= SERIAL_DAY_RANGE[1]:
        is_valid = (values > 0) & (values <= SERIAL_DAY_RANGE[1])
        dates[is_valid] = _convert_serial_days(
            values[is_valid], EXCEL_1904_EPOCH if has_1904_epoch else EXCEL_EPOCH
        )
    elif median_magnitude >= MIN_UNIX_TIME:
        seconds = _to_unix_seconds(values, median_magnitude)
        is_valid = np.abs(seconds) < MAX_UNIX_TIME
        dates[is_valid] = np.floor(seconds[is_valid].round(3)).astype(int).astype("datetime64[s]")
    return dates


def _to_unix_seconds(values: np.ndarray, median_magnitude: float) -> np.ndarray:
    """Convert Unix times in seconds, milliseconds, microseconds or nanoseconds to seconds.

    The unit is inferred per value, because Binance changed its unit in 2025. That inference fails near 1970, so a
    column that spans those years uses the unit of `median_magnitude` throughout.
    """

    def infer_units_per_second(magnitudes: np.ndarray | float) -> np.ndarray:
        return 1000 ** (np.log10(np.fmax(magnitudes / MIN_UNIX_TIME, 1)) // 3)

    seconds = values / infer_units_per_second(median_magnitude)
    is_near_1970 = (seconds < 0) | ((seconds > MAX_UNIX_TIME / 1000) & (seconds < MIN_UNIX_TIME))
    return seconds if is_near_1970.any() else values / infer_units_per_second(values)


def _convert_serial_days(days: np.ndarray, default_epoch: np.datetime64) -> np.ndarray:
    """Convert serial `days` to timestamps, using another epoch only if it maps them to Monday through Friday.

    `default_epoch` is tried first, and is also the fallback.
    """
    elapsed = (days * SECONDS_PER_DAY).round().astype("timedelta64[s]")
    epochs = (
        default_epoch,
        EXCEL_1904_EPOCH if days.max(initial=0) > MAX_STATA_DAY else STATA_EPOCH,
        UNIX_EPOCH,
    )
    matching_epochs = (epoch for epoch in epochs if set(compute_weekdays(epoch + elapsed)) == set(range(5)))
    return elapsed + next(matching_epochs, default_epoch)


def compute_weekdays(timestamps: np.ndarray) -> np.ndarray:
    """Return the weekday of each timestamp, with Monday as 0."""
    return (timestamps.astype("datetime64[D]").astype(int) + 3) % 7


def infer_periods_per_year(dates: np.ndarray) -> float:
    """Return the annualisation factor for sorted, distinct `dates`: 365 for daily data that includes weekends."""
    day_gaps = np.diff(dates.astype("datetime64[D]")).astype(float)
    if not len(day_gaps):
        return FREQUENCIES["daily"]
    if np.median(day_gaps) <= 1:
        return 365.0 if len(day_gaps) >= 7 and np.mean(day_gaps == 1) > 0.9 else FREQUENCIES["daily"]
    observed_frequency = 365.25 / day_gaps[day_gaps <= 3 * np.median(day_gaps)].mean()
    return next(
        (frequency for frequency in FREQUENCIES.values() if 0.8 < observed_frequency / frequency < 1.25),
        float(observed_frequency),
    )


def get_frequency_name(periods_per_year: float) -> str:
    """Return the key of `FREQUENCIES` for `periods_per_year`, or "irregular". 365 is also "daily"."""
    name_by_frequency = {frequency: name for name, frequency in FREQUENCIES.items()} | {365.0: "daily"}
    return name_by_frequency.get(periods_per_year, "irregular")
