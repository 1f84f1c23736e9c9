import pytest

import trendtui
from tests.support.portfolio_data import PRICES


@pytest.fixture(scope="module")
def study():
    return trendtui.analyze(PRICES, k=4)
