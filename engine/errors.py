"""The exceptions for expected failures, which a user can correct, and for cancellation."""

from collections.abc import Sequence
from typing import Any

from .messages import Message


class TrendtuiError(ValueError):
    """An expected failure. Its message names the input, the problem and the remedy."""

    @property
    def message(self) -> str:
        """The text as it was raised. Unlike `str(error)`, it keeps the option references of a `Message`."""
        return self.args[0]

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle without calling `__init__`, because subclasses take arguments other than their message."""
        return _restore_error, (type(self), self.args), vars(self)


def _restore_error(error_type: type[TrendtuiError], args: tuple[object, ...]) -> TrendtuiError:
    return error_type.__new__(error_type, *args)


class InvalidOptionError(TrendtuiError):
    """An option has an invalid value.

    `name` is its flag, or the name of a config field or estimator parameter. `remedy` says what to pass instead.
    """

    def __init__(self, name: str, value: object, remedy: str) -> None:
        super().__init__(
            Message("{name} cannot be {value!r}: {remedy}.", name=Message(name), value=value, remedy=remedy)
        )
        self.name = name
        self.value = value
        self.remedy = remedy


class AmbiguousInputError(TrendtuiError):
    """The input has more than one valid interpretation, and the user must choose one.

    `option` is the field of `ReadOptions` that resolves it. `choices` pairs each value with a description.
    """

    def __init__(self, question: str, option: str, choices: Sequence[tuple[str, str]]) -> None:
        choice_lines = Message().join(
            Message(
                "\n  {value}: {description}" if description else "\n  {value}",
                value=value,
                description=description,
            )
            for value, description in choices
        )
        flag = Message("--" + option.replace("_", "-"))
        super().__init__(
            Message(
                "{question} Choose with {flag}:{choices}", question=question, flag=flag, choices=choice_lines
            )
        )
        self.question = question
        self.option = option
        self.choices = tuple(choices)


class TickerListError(TrendtuiError):
    """The input lists tickers, but has no prices."""


class HoldingsWithoutPricesError(TickerListError):
    """The input lists tickers with position sizes, but has no price history."""


class OperationCancelledError(Exception):
    """Raised inside a computation to unwind it after cancellation."""
