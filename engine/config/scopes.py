"""The scopes of options, which decide when a value is carried over to another run, period, file or account."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    """How long an option's value remains valid.

    `subjects` names the options that the value depends on, as `--account` depends on `--holdings`. When one of them
    changes, the value is reset.
    """

    subjects: tuple[str, ...] = ()
    is_remembered: bool = True  # whether the app restores it when it reopens the dataset
    is_inherited: bool = True  # whether a later period takes it from the earlier analysis
    can_precede_subject: bool = False  # whether the value is kept when a subject changes from unset to set


DATASET_SCOPE = Scope()  # valid for a dataset and its later periods
PERIOD_SCOPE = Scope(is_inherited=False)  # valid for one period's data
RUN_SCOPE = Scope(is_remembered=False, is_inherited=False)  # valid for one command or one run of the app
LABELS_FILE_SCOPE = Scope(("labels",))
HOLDINGS_FILE_SCOPE = Scope(("holdings",))
# Portfolio constraints. They belong to one holdings file, or to the first one if they were set before it.
CLIENT_SCOPE = Scope(("holdings",), can_precede_subject=True)
ACCOUNT_CHOICE_SCOPE = Scope(("holdings", "by-account"))
# Trade orders, which are valid for one account on one day.
ORDER_SCOPE = Scope(("holdings", "by-account", "account"), is_remembered=False, is_inherited=False)
# A report's commentary is about one client, or one dataset, in one period.
NOTE_SCOPE = Scope(("holdings", "account"), is_remembered=False, is_inherited=False)
