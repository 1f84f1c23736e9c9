"""The declaration of a command, and the steps that run it."""

import shlex
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, Unpack

from ..config import OPTIONS, AnalysisConfig, find_unused_options, format_options
from ..config.option_types import BOOLEAN_FLAG
from ..progress import NULL_MONITOR, ProgressMonitor

if TYPE_CHECKING:
    from ..analysis import Analysis
    from ..dataset import Dataset
    from .result import CommandResult


class InputKind(StrEnum):
    """What a command's `compute_result` takes."""

    DATA = auto()  # an analysis
    NEW_ITEMS = auto()  # an analysis and `new_dataset`
    TWO_PERIODS = auto()  # the later analysis and `earlier`
    CONFIG = auto()  # an `AnalysisConfig`, because the data may be impossible to analyze
    TICKERS = auto()  # tickers and an output path


class OutputKind(Enum):
    """What a command writes to `--out`."""

    TABLE = auto()  # one table of the result, or its JSON record
    DATASET = auto()  # the input data as it was parsed
    REPORT = auto()  # an HTML file
    PRICES = auto()  # downloaded prices


class CommandInputs(TypedDict, total=False):
    """The inputs that some commands take in addition to the analysis. See `InputKind`."""

    new_dataset: "Dataset"
    earlier: "Analysis | None"


class CommandModule(Protocol):
    """The module that implements a command on an analysis.

    It may also define `prepare_command`, with the same parameters, to reject invalid options before clustering starts.
    """

    def compute_result(
        self, analysis: "Analysis", monitor: ProgressMonitor, **inputs: Unpack[CommandInputs]
    ) -> "CommandResult[Any]": ...


@dataclass(frozen=True)
class CommandUsage:
    """The text that `--help` shows for a command."""

    summary: str
    example: str  # the arguments after the command's name
    output_description: str | None = None  # what --out writes; None if --table chooses that
    is_output_required: bool = False


@dataclass(frozen=True)
class Command:
    """A use case that the command line, the app and the Python API share.

    `run` executes any command on an analysis. A caller that needs one command's exact result type passes the output of
    `prepare` to that module's `compute_result` instead.
    """

    name: str
    options: frozenset[str]  # option names; any other is rejected, so that none is silently ignored
    usage: CommandUsage | None = None  # None if the command line does not offer the command
    title: str = ""  # the title of its page in the app; empty if it has no page
    key_binding: tuple[str, str] | None = None  # the key that opens the page, and its help text
    input_kind: InputKind = InputKind.DATA
    output_kind: OutputKind = OutputKind.TABLE
    needs_prices: bool = False  # whether a table of features is rejected
    needs_clusters: bool = True  # whether `compute_result` reads `analysis.selected_fit`
    since_help: str = ""  # the help text of `--since`, if the command optionally takes `earlier`

    @property
    def module(self) -> CommandModule:
        """The implementation, imported on first use. Commands that take no analysis are imported directly."""
        return import_module(f".{self.name}", __package__)

    def prepare(
        self, analysis: "Analysis", monitor: ProgressMonitor = NULL_MONITOR, **inputs: Unpack[CommandInputs]
    ) -> "Analysis":
        """Validate the inputs, and return `analysis` with the pipeline stages that `compute_result` requires."""
        from ..analysis import require_panel
        from ..pipeline.stages import ensure_clustered

        if self.needs_prices:
            require_panel(analysis)
        if prepare_command := getattr(self.module, "prepare_command", None):
            prepare_command(analysis, monitor, **inputs)
        inherits_clusters = inputs.get("earlier") is not None
        return (
            ensure_clustered(analysis, monitor) if self.needs_clusters and not inherits_clusters else analysis
        )

    def run(
        self, analysis: "Analysis", monitor: ProgressMonitor = NULL_MONITOR, **inputs: Unpack[CommandInputs]
    ) -> "CommandResult[Any]":
        """Prepare `analysis`, and compute the command's result."""
        return self.module.compute_result(self.prepare(analysis, monitor, **inputs), monitor, **inputs)

    def format_command_line(self, config: AnalysisConfig, *extra_args: str) -> str:
        """Return the shell command that reproduces the result for `config`."""
        applicable_options = self.options - set(find_unused_options(config))
        if config.source.is_archive:
            applicable_options |= {"refit"}
        option_args = []
        for name, text in format_options(config).items():
            if name in applicable_options:
                option = OPTIONS[name]
                option_args += [option.flag] if option.option_type is BOOLEAN_FLAG else [option.flag, text]
        if "where" in config.explicit_options and not config.settings.where:  # it overrides a saved filter
            option_args += ["--where", ""]
        subcommand = self.name if self.usage else "cluster"
        return shlex.join(["trendtui", subcommand, *map(str, config.source.data), *option_args, *extra_args])
