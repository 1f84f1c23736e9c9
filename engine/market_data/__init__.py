"""Downloads adjusted prices, names and sectors. No other package accesses the network."""

from .downloader import DownloadSummary, download_prices
