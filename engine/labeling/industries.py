"""Maps the sub-industries of GICS, ICB and Yahoo Finance to the broader industries that non-specialists know."""

import re
from functools import lru_cache

# The first match wins, so a specific pattern precedes a general one: Health Care REITs are REITs.
_PATTERN_BY_INDUSTRY = {
    "REITs": r"\breits?\b|real estate investment",
    "Semiconductors": r"semiconductor",
    "Internet": r"interactive media|internet (content|retail|& direct)",
    "Media": r"\bmedia\b|broadcast|cable|publishing|advertising|movies|entertainment|electronic gaming",
    "Retail": r"retail|(department|discount|grocery|specialty|merchandise) stores|hypermarkets|dealerships",
    "Software": r"software",
    "IT Services": r"\bit (consulting|services)|technology services|internet services|data processing",
    "Payments": r"payment|credit services|consumer finance",
    "Hardware": r"(computer|technology) hardware|computer storage|(communications?|networking) equipment"
    r"|electronic (components|equipment|manufacturing)|consumer electronics",
    "Telecoms": r"telecom|alternative carriers",
    "Pharma & Biotech": r"pharmaceuticals|biotech|drug manufacturers",
    "Health Insurers": r"managed (health )?care|health ?care plans",
    "Medical Equipment": r"health ?care (equipment|supplies)|medical (devices|equipment|instruments|supplies)",
    "Life Sciences": r"life sciences|diagnostics",
    "Health Services": r"health ?care (services|facilities|distributors|providers)|medical (care|distribution)",
    "Capital Markets": r"asset manage|investment bank|capital markets|financial (exchanges|data)",
    "Banks": r"\bbanks?\b|thrifts",
    "Insurance": r"insurance",
    "Utilities": r"utilities|independent power|electricity",
    "Oil & Gas": r"\boil\b",
    "Aerospace & Defense": r"aerospace|defen[sc]e$",
    "Airlines": r"airlines",
    "Freight": r"railroads|rail transportation|trucking|freight|cargo|marine (shipping|transportation)",
    "Machinery": r"machinery|conglomerates|electrical (components|equipment)",
    "Housing": r"homebuild|home construction|residential construction|(building|construction) (products|materials)",
    "Chemicals": r"chemicals|industrial gases|agricultural inputs",
    "Metals & Mining": r"mining|\b(steel|copper|gold|silver|alumini?um)\b",
    "Packaging": r"packaging|containers",
    "Food": r"packaged foods|food products|beverages|soft drinks|brewers|distillers|confectioners",
    "Household Goods": r"(household|personal( care)?) products",
    "Travel": r"hotels|resorts|casinos|lodging|travel",
    "Apparel": r"apparel|footwear|luxury goods",
    "Autos": r"\bauto(mobiles?|motive)?\b",
}


@lru_cache(maxsize=2**10)
def generalize_industry(sub_industry: str) -> str:
    """Return the industry of `sub_industry`, such as Software for Systems Software, or itself if it is unknown."""
    text = sub_industry.casefold()
    return next(
        (name for name, pattern in _PATTERN_BY_INDUSTRY.items() if re.search(pattern, text)), sub_industry
    )
