from dataclasses import replace

import pytest

from tests.support.holdings_data import ITEMS
from tests.support.io_data import write_file
from trendtui.engine.config import ReadOptions
from trendtui.engine.io.holdings import PricingContext, read_holdings

EMPTY_PRICING = PricingContext()


@pytest.fixture
def read_holdings_file(tmp_path):
    """Return a function that writes `content` to a file and reads it as holdings of `ITEMS`."""

    def read_content(content, prices=None, price_date=None, pricing=EMPTY_PRICING, **options):
        path = str(write_file(tmp_path, content))
        pricing = replace(pricing, prices=prices or {}, price_date=price_date)
        return read_holdings(path, ITEMS, pricing, ReadOptions(**options))

    return read_content
