"""Tests of `Message`, and of the errors that build one from their fields."""

import copy
import pickle

import pytest

from trendtui.engine.errors import AmbiguousInputError, InvalidOptionError, TrendtuiError
from trendtui.engine.messages import Message, render_message

USER_TEXT = "Sold --to cover"  # data that looks like an option


def mark_references(text):
    """Return `text` with each option reference in angle brackets."""
    return render_message(text, "<{}>".format)


def test_message_equals_formatted_text():
    message = Message("{name!r} has {count:,} rows {{raw}}. Pass --from.", name="a.csv", count=1200)
    assert message == "'a.csv' has 1,200 rows {raw}. Pass --from."
    assert hash(message) == hash(str(message)) and type(str(message)) is str


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Widen --from and -k.", "Widen <--from> and <-k>."),
        ("--max-weight (or --to)", "<--max-weight> (or <--to>)"),
        ("A low-k, non-k case with -keep", "A low-k, non-k case with -keep"),
        ("a--b, -- and -1", "a--b, -- and -1"),
        ("", ""),
    ],
)
def test_template_flags_become_references(template, expected):
    assert mark_references(Message(template)) == expected


@pytest.mark.parametrize("value", [USER_TEXT, "{name} -k"])
def test_values_are_never_parsed(value):
    assert mark_references(Message("{name}: pass --to.", name=value)) == f"{value}: pass <--to>."


def test_plain_string_renders_unchanged():
    assert mark_references(USER_TEXT) == USER_TEXT


def test_nested_message_keeps_references():
    reason = Message("{name} needs --from", name=USER_TEXT)
    assert (
        mark_references(Message("Failed: {reason}.", reason=reason)) == f"Failed: {USER_TEXT} needs <--from>."
    )


def test_concatenation_keeps_references():
    assert mark_references(USER_TEXT + Message(" --from ") + USER_TEXT) == f"{USER_TEXT} <--from> {USER_TEXT}"


def test_join_keeps_references():
    assert mark_references(Message(" -k ").join([Message("--to"), USER_TEXT])) == f"<--to> <-k> {USER_TEXT}"
    assert Message(", ").join([]) == ""


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_keep_references(clone):
    message = Message("{name} --to", name="{" + USER_TEXT)
    assert mark_references(clone(message)) == "{" + USER_TEXT + " <--to>"
    assert mark_references(clone(TrendtuiError(message)).message) == mark_references(message)


def test_invalid_option_error_excludes_value_from_references():
    error = InvalidOptionError("--from", USER_TEXT, Message("pass a date before --to"))
    assert mark_references(error.message) == f"<--from> cannot be '{USER_TEXT}': pass a date before <--to>."
    assert (
        mark_references(InvalidOptionError("start", 1, "pass a date").message)
        == "start cannot be 1: pass a date."
    )


def test_ambiguous_input_error_excludes_choices_from_references():
    error = AmbiguousInputError(f"Which column of {USER_TEXT}?", "size_column", [("--to", "-k"), ("{x}", "")])
    assert mark_references(error.message) == (
        f"Which column of {USER_TEXT}? Choose with <--size-column>:\n  --to: -k\n  {{x}}"
    )
