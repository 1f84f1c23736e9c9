"""Makes later account values comparable with the performance metrics of an earlier analysis."""

from ..config import OPTIONS, AnalysisConfig
from ..dataset import Dataset


def inherit_performance_options(config: AnalysisConfig, earlier_dataset: Dataset) -> AnalysisConfig:
    """Return `config` with the options that computed the metrics of `earlier_dataset`, where it sets no others.

    `config` is unchanged if it names a saved analysis or another `--kind`.
    """
    if config.source.is_archive or config.source.read_options.kind not in (None, "performance"):
        return config
    for name, text in earlier_dataset.performance_options.items():
        if not OPTIONS[name].is_set(config):
            config = OPTIONS[name].replace_value(config, text)
    return config
