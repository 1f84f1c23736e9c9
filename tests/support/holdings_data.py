"""Fictional tickers and prices for the tests of the holdings reader."""

ITEMS = ("ALDA", "BRK.B", "CORV", "CASH", "SUM", "SAP.DE")
UNIFORM_PRICES = dict.fromkeys(ITEMS, 10.0)
