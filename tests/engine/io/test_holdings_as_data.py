"""A broker's statement that is opened as the data is not clustered."""

import pytest

from tests.support.io_data import load_files, write_file
from trendtui.engine.errors import HoldingsWithoutPricesError

STATEMENT = """Net Asset Value,Header,Asset Class,Prior Total,Current Long,Current Total,Change
Net Asset Value,Data,Cash,900,2000,2000,1100
Net Asset Value,Data,Stock,7000,8000,8000,1000
Net Asset Value,Data,Dividend Accruals,0,12,12,12
Open Positions,Header,Currency,Symbol,Quantity,Close Price,Value
Open Positions,Data,USD,AAPL,50,100,5000
Open Positions,Data,USD,KO,30,100,3000
"""


def test_positions_in_later_table_raise_holdings_error(tmp_path):
    path = write_file(tmp_path, STATEMENT)
    with pytest.raises(HoldingsWithoutPricesError, match="--holdings"):
        load_files(path)
    assert len(load_files(path, kind="features").items) == 3
