"""The column and row names that vendors and brokers use, in many languages. To support a new export, add its names.

Each vocabulary is named after the role of a column, and holds the headers that denote it, unless its comment says that
it holds cell values. `header in TICKER` tests one header, ignoring case and punctuation.
"""

import re
from collections.abc import Iterable, Sequence

from .name_matching import PhraseVocabulary, Vocabulary, tokenize_name
from .numbers import CURRENCY_CODES

# Time series fields.
SIGNED_CLOSE = Vocabulary("prc dlyprc mthprc")  # CRSP marks a bid/ask midpoint by a minus sign
CLOSE = Vocabulary(
    "splitadj(usted)?(close|price) close (dly|mth)close closelast closeprice priceclose closingprice",
    "closing officialclose pxlast last lastprice trdprc1 trpriceclose trcloseprice",
    SIGNED_CLOSE,
    """prccd prccm p?price prices shareprice stockprice px nav settle settlement settleprice pxsettle pxmid mid
    zamkniecie ultimo chiusura schluss schlusskurs zuletzt letzter kurs dernier cloture cours cierre precio
    fechamento preco prezzo slotkoers slot koers slutkurs stangningskurs senaste sluttkurs kapanis simdi 收盘
    收盘价 終値 종가 цена закрытие sdqclose clsprc closeunadj(usted)? unadj(usted)?close""",
)
_ADJUSTED = "(adj(usted|ustment)?|bereinigt(er)?|ajuste|ajustad[oa]|aggiustat[oa])"
ADJUSTED = Vocabulary(
    f"(fully|dividend)?{_ADJUSTED}{CLOSE} {CLOSE}{_ADJUSTED} adjusted fclose sdqadjclose",
    "tot(al)?returnind(ex)?(grossdvds)? totreturnindexnetdvds returnindex tr(close|index) (close|price)tr tri ri",
)
TOTAL_RETURN = Vocabulary(
    "ret dlyret mthret [dm]retwd totalreturn totret trt1m retadj(usted)? daytodaytotreturn(gross|net)dvds"
)
# In CRSP's 2022 format, a stock's last return is, or already includes, its delisting return.
RETURN_WITH_DELISTING = Vocabulary("dlyret mthret dlyretx mthretx")
PRICE_RETURN = Vocabulary("retx dlyretx mthretx pricereturn")  # without dividends
SIMPLE_RETURN = Vocabulary(
    TOTAL_RETURN,
    "(daily|weekly|monthly|simple)?ret(urn)?s?(1d)? rendite rendement rendimento",
    PRICE_RETURN,
)
DELISTING_RETURN = Vocabulary("dlret delret delistingreturn delistreturn dlretx")
SPLIT_RATIO_MINUS_ONE = Vocabulary("facpr disfacpr")  # CRSP writes a 2-for-1 split as 1
SPLIT = Vocabulary(
    "(stock)?splits? p?split(ratio|factor|coefficient) adj(ustment)?factor cumulativesplitfactor",
    SPLIT_RATIO_MINUS_ONE,
)
SPLIT_DIVISOR = Vocabulary("cfacpr dlycumfacpr mthcumfacpr ajexdi ajexm")  # a price is divided by these
DIVIDEND_FACTOR = Vocabulary("trfd trfm totalreturnfactor")  # a price is multiplied by these
DIVIDEND = Vocabulary("(cash|ex|dlyord)?div(idend[eo]?)?s?(cash|amount|amt|pershare)? divd dvpsxm pdivspd")
# If these two columns are present and there is no adjusted close, yfinance's close is already adjusted.
YFINANCE_EVENTS = {"Dividends", "Stock Splits"}
VOLUME = Vocabulary(
    "volume vol pxvolume dlyvol mthvol cshtrd cshtrm wolumen volumen hacim 成交量 出来高 거래량 объем adjvolume"
)
OHLC_LETTERS = "ohlc"  # column names that count as fields only if all four are present; c is the close
DATASTREAM_FIELDS = {"P": "Price", "RI": "Return index", "VO": "Volume", "MV": "Market cap"}
LOW = Vocabulary("low")
HIGH = Vocabulary("high")
OPEN = Vocabulary("open")
PRICE = Vocabulary(ADJUSTED, CLOSE)
RETURN = Vocabulary(SIMPLE_RETURN, "logreturn logret")
VALUE_FIELD = Vocabulary(PRICE, RETURN)
FIELD = Vocabulary(
    *(VALUE_FIELD, DELISTING_RETURN, SPLIT, SPLIT_DIVISOR, DIVIDEND_FACTOR, DIVIDEND),
    *(VOLUME, LOW, HIGH, OPEN),
    """openprice highprice lowprice priceopen pricehigh pricelow pxopen pxhigh pxlow adjopen adjhigh adjlow
    bid ask bidlo askhi openprc vwap change chg changepercent pctchange var capitalgains openint openinterest
    turnover trades transactions time per shrout cfacshr marketcap priceindex prevclose
    otwarcie najwyzszy najnizszy apertura
    massimo minimo maximo eroffnung erster hoch tief umsatz ouv ouverture plushaut plusbas variation abertura
    maxima minima acilis yuksek dusuk 开盘 最高 最低 始値 高値 安値 시가 고가 저가 откр макс мин изм""",
)

# Identifier and date columns.
TICKER = Vocabulary(
    "ticker tickers symbol symbols tickersymbol stocksymbol tic sym ric tscode stockcode instrument simbolo",
    "symbole kurzel",
)
STABLE_ID = Vocabulary("permno lpermno")  # unaffected by a change of ticker
REGISTERED_ID = Vocabulary("isin cusip ncusip sedol figi wkn gvkey permco cik secid")
# Headers of a column with each item's full name, such as Apple Inc.
ITEM_NAME = Vocabulary(
    """name companyname company securityname longname shortname issuer issuername firm firmname comnam conm
    security (security)?description client customer unternehmen firma nom nombre nome naam nazwa empresa societe"""
)
NUMERIC_ID = Vocabulary(
    "(security|company|firm|fund|account|acct?|client|cust|customer|member|loan|policy)(id|no|nr|nbr|num|number)",
    "(konto|kunden|depot)(nr|nummer)",
)
ID = Vocabulary(
    *(TICKER, STABLE_ID, "id code", REGISTERED_ID, NUMERIC_ID),
    "account acct stock security asset series item fund coin holding",
    ITEM_NAME,
)
DATE = Vocabulary(
    """date dates datetime timestamp tradedate tradingdate tradingday pricedate exchangedate publicdate datadate
    caldt dlycaldt mthcaldt observationdate asofdate asof dt day period timeperiod month week quarter yearmonth
    yyyymm time year fyear fiscalyear fy datum data fecha dato tarih jahr 日期 日付 날짜 дата"""
)
DATE_PART = Vocabulary("month day quarter")
CALENDAR = Vocabulary(
    """year yr fiscalyear fy quarter qtr month week weekofyear weeknum day weekday dayofweek dayofmonth
    dayofyear yearmonth yyyymm period jahr monat"""
)

# Feature table columns.
SECTOR = Vocabulary(
    """sector gicssector gicssectorname sectorname trbceconomicsectorname economicsector sektor secteur
    settore setor branche industry gicsindustry industrygroup"""
)
LABEL = Vocabulary(  # any column may contain labels, but these names take priority
    "labels?|clusters?(id|label)? .*(label|cluster|kmeans|dbscan|nmf|gmm).*|ward group|class|segment|category",
    "sector .*",
)
VARIABLE_NAME = Vocabulary("field variable metric measure ratio attribute indicator feature kennzahl")
VALUE = Vocabulary("value values val wert valeur valor valore")
ROW_NUMBER = Vocabulary("no nr n index idx row rownumber rownum rowid obs unnamed0 level0 srno sno")
CODE = Vocabulary(
    *(STABLE_ID, TICKER, REGISTERED_ID, NUMERIC_ID),
    """iid lei duns naics naicsh sic sich siccd hsiccd exchcd shrcd exchg gics gsector ggroup gind gsubind icb nace
    ffi5 ffi10 ffi12 ffi17 ffi30 ffi38 ffi48 ffi49 zip zipcode postcode phone account acct sector industry fyr fqtr""",
)
CODE_SUFFIX = Vocabulary("id code cd key no nr identifier")
DATE_SUFFIX = Vocabulary("date year timestamp listed opened since")
CLASSIFICATION_SUFFIX = Vocabulary(
    "sector subsector industry subindustry group country region state county branch exchange iso gics sic naics",
    "icb nace",
)
METRIC_PATTERN = re.compile(
    r"\b(ratio|margin|yield|growth|turnover|return|debt|ebitda?|roe|roa|roic|eps|pe|p e|p b|beta|revenue"
    r"|sales|income|assets|book|cash|leverage|coverage|dividend|cap)\b"
)
REGIONS = {"EU", "EMEA", "APAC", "APJ", "LATAM", "LatAm", "MENA", "ASIA", "ROW", "RoW"}
# Missing-value markers in numeric columns, but valid states or ratings in text columns.
AMBIGUOUS_MISSING_MARKERS = {"None", "none", "NC", "ND", "NM", "NS"}
BOOLEAN_VALUES = dict.fromkeys(["yes", "y", "true", "t", "ja", "wahr", "oui", "vrai", "si"], 1)
BOOLEAN_VALUES |= dict.fromkeys(["no", "n", "false", "f", "nein", "falsch", "non", "faux"], 0)

# Labels of summary rows, by statistic.
SUMMARY_KEYWORDS = {
    "sum": "totals?|sub-?totals?|sum|summe|gesamt|totale|totaal",
    "mean": "average|avg|mean|durchschnitt|mittelwert|moyenne|media|promedio",
    "median": "median",
    "min": "min|minimum|low",
    "max": "max|maximum|high",
    "spread": r"std\.? ?dev|stdev|std|25%|50%|75%",
    "count": "count",
}
SUMMARY_KEYWORD_PATTERN = "|".join(SUMMARY_KEYWORDS.values())
SUMMARY_LABEL_PATTERN = re.compile(
    rf"((grand|sub|portfolio|account|weighted|peer|sector|group) ?)?({SUMMARY_KEYWORD_PATTERN})"
    r"( (portfolio|value|holdings|assets))?"
)
# Summary labels that are also company names or tickers.
AMBIGUOUS_SUMMARY_LABELS = Vocabulary("total sum avg mean media min max low high count std")
SECTION_MARKER = "Header"  # Interactive Brokers has this in the second cell of each section's header

# Numeric columns of a holdings table.
MARKET_VALUE = PhraseVocabulary(
    r"((current|market|mkt|position|holding|total|portfolio|base|local|ending|closing|fair|present|cur"
    r"|aktueller|markt|kurs|depot|gesamt|positions|lokale|marknads|markeds) ?)*"
    r"(value|val|mv|valuation|wert|waarde|varde|verdi|valeur|valore?|controvalore|valorisation|wartosc|评估额|市值|評価額)"
    r"( (de |di )?(mercado|mercato|marche|actuelle|actual))?( in| en)?( \w{3}| base| local)?( currency| ccy)?"
)
# Monetary values only if no column is a market value, because some brokers use these names for share counts.
AMOUNT = PhraseVocabulary(
    r"amount|dollars?|money|balance|exposure|notional|equity|total|betrag|montant|importe|usd|eur|gbp"
)
WEIGHT = PhraseVocabulary(
    r"(\w+ )?(weight(ing)?s?|wt|wgt|alloc(ation)?)( \w+)?"
    r"|(percent |pct )?of (\w+ )*(account|acct|portfolio|assets|total|fund|nav|holdings)"
    r"|percent(age)?|pct|portfolio|share|gewicht(ung)?|(depot)?anteil|poids|peso|weging|vikt|"  # "%" has no tokens
)
QUANTITY = PhraseVocabulary(
    r"((no|number|num) )?(of )?((current|total|share) )?(shares|units|quantity|qty)( held| owned)?|position|pos"
    r"|stuck(zahl|e)?( nominale?)?|anzahl|bestand|menge|quantite|quantita|cantidad|quantidade|titulos|aantal"
    r"|antal|antall|volym|ilosc|数量|保有数量|stk|nominale?",
    r"(n|nb|open|net) (shares|units|quantity|qty)|(shares?|units|quantity|qty) (count|bought|available)"
    r"|avail(able)? (shares|units|quantity|qty)",
)
SIZE = PhraseVocabulary(MARKET_VALUE, WEIGHT, QUANTITY)
QUOTE = PhraseVocabulary(
    r"((current|last|latest|market|mkt|mark|close|closing|share|unit|akt|aktueller|dernier|senaste|siste) )?"
    r"(price|kurs|cours|koers|precio|prezzo|preco)( per (share|unit))?( \w{3})?"
    r"|price share|mark|last|close|closing|ltp|slotkoers|nav"
)
RATE_TO_BASE = PhraseVocabulary(r"(fx ?|exchange )?rate to base")
UNREALISED_GAIN = PhraseVocabulary(
    r"(total |unreali[sz]ed )?gain( loss)?( dollar| amount)?|(fifo pnl )?unreali[sz]ed( p l| pn?l)?"
    r"|(market )?unreali[sz]ed (returns?|profit( loss)?)|(open )?(p l|pn?l|profit( and)? loss)|gewinn verlust"
    r"|p l open|unreali[sz]ed g l( amt| amount)?"
)
MULTIPLIER = PhraseVocabulary(r"(contract )?(mult|multiplier)|contract size")
NET_AMOUNT = PhraseVocabulary(r"net (amount|cash)|total cost")
FEE = PhraseVocabulary(r"commissions?( (and )?fees)?|(comm )?fees?( (and )?comm)?")
PROCEEDS = PhraseVocabulary(r"(net )?proceeds")
# These patterns match anywhere in a column name, including inside brackets.
# This one matches the columns of a benchmark, a target or an earlier date.
NON_POSITION_PATTERN = re.compile(
    r"(?i)bench|\bbmk?\b|index|target|model|active|relative|prior|previous|proposed|diff|change|^#$"
)
COST_PATTERN = re.compile(
    r"(?i)cost|book|purchase|paid|begin|einstand|av(g|erage).*price|price.*av(g|erage)|(buy|entry).?(price|av|val)"
    r"|invested|acquisition|basis\b|kauf(kurs|preis|wert)|anskaff|ink[oö]p|kostpris|revient|\b(gav|gak|acb|bep|pru)\b"
)
NON_COST_BASIS_PATTERN = re.compile(
    r"(?i)begin|gain|loss|%|percent|ratio|yield|price.?to|p/b|commission|fee|div|interest|date"
)
NON_GAIN_PATTERN = re.compile(r"(?i)%|percent|pct|da(y|ily)|ytd|\breali")
PER_SHARE_PATTERN = re.compile(r"(?i)av(g|erage)|per|/ ?sh|unit|price|kurs|preis|prix|\b(gav|gak|bep|pru)\b")
TOTAL_COST_PATTERN = re.compile(r"(?i)total|value|amount|money|invested|wert")
PER_UNIT_PATTERN = re.compile(rf"{PER_SHARE_PATTERN.pattern}|last|close|mult|rate")
# Columns of a statement that hold a cost, price, gain, fee or ratio, and so cannot be the size of a position.
PRICE_OR_METRIC_PATTERN = re.compile(
    rf"{COST_PATTERN.pattern}|price|basis|gain|loss|profit|p[/&]?n?l\b|return|yield|divid|beta|\bp/?e\b|cap\b|volume|rate"
    r"|fee|commission|kurs|koers|cours|preci?o"
)
MIN_MONETARY_FRACTION = 0.75  # of the numeric columns in holdings are sizes, prices, costs or gains
SINGLE_CURRENCY_PATTERN = re.compile(rf"(?i)base|(?<![a-z])({CURRENCY_CODES})(?![a-z])")
# Patterns that select the portfolio's column among several weight or value columns, in order of priority.
PREFERRED_SIZE_PATTERNS = (
    re.compile(r"(?i)^(?!.*(local|lokal))"),
    re.compile(r"(?i)portfolio|current|actual|base|fund"),
    SINGLE_CURRENCY_PATTERN,
    re.compile(r"(?i)market|mkt"),
)

# Text columns of a holdings table.
HOLDING_TICKER = Vocabulary(TICKER, "(equity|security)symbol symbolcusip epic code")
CURRENCY = PhraseVocabulary(
    r"((local|price|trading|instrument) )?(currency|ccy|curr?|wahrung|devise|valuta|divisa)( primary)?"
)
# $, ¥ and kr denote the first of these currencies, unless the row has one of the others.
CURRENCIES_BY_SHARED_SYMBOL = {
    "$": ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN", "ARS", "CLP", "COP"),
    "¥": ("JPY", "CNY"),
    "kr": ("kr", "SEK", "NOK", "DKK", "ISK"),
    "kr.": ("kr", "SEK", "NOK", "DKK", "ISK"),
}
EXCHANGE = PhraseVocabulary(
    r"((listing|primary|stock) )?(exchange|exch)( (code|name))?|mic|market|venue|borse|beurs|bourse|marknad"
)
_IDENTIFIER_SUFFIX = "( ?(name|number|num|no|nr|nummer|id))"
ACCOUNT = PhraseVocabulary(
    rf"(client )?(account|acct|konto|depot|compte|cuenta){_IDENTIFIER_SUFFIX}?|(client|portfolio){_IDENTIFIER_SUFFIX}"
)
ACCOUNT_SYNONYM = PhraseVocabulary("client|portfolio")  # these name an account if the column contains text
ACCOUNT_TYPE = PhraseVocabulary("account type")
FUNDING_TYPE = Vocabulary("cash margin short")  # cell values that denote parts of one account
ASSET_CLASS = PhraseVocabulary(r"(asset|security|instrument|product) (class|type|category)")
INSTRUMENT_TYPE = PhraseVocabulary(ASSET_CLASS, "(quote )?type|sub ?category")
DESCRIPTION = PhraseVocabulary(
    r".*\bname\b.*|product|(equity|stock|instrument|investment) description|namn|navn"
)
CONTRACT_TYPE = PhraseVocabulary("type|put call|call put")
# Headers of a column that states long or short, or buy or sell.
SIDE = PhraseVocabulary(
    r"side|direction|long short|l s|buy sell|b s|action|activity|position( side)?|status|operation|transaktion"
    r"|((position|trade|order|activity) )?type|trans(action)?( code| type)?|typ|art"
)
NON_SIDE_PATTERN = re.compile(
    r"(?i)rating|recommend|consensus|analyst|signal|opinion|view|term|period|tax|gain|duration"
)
LOT_DATE_PATTERN = re.compile(
    r"(?i)purchas|acqui|buy|bought|trade|open|entry|since|added|settle|matur|expir|div|kauf"
)
ACQUISITION_DATE = PhraseVocabulary(
    r"(date (of )?)?(acquired|acquisition|purchased?|bought|buy|opened|open|entry|trade|lot)( (date|on))?( time)?"
    r"|kaufdatum|holding period date time"
)
SALE_DATE = PhraseVocabulary(r"date (sold|closed)|(sold|sale|sell|closed|exit) date")
PAYMENT_DATE = PhraseVocabulary(r"(pay|payment|payable) date|date paid")
SNAPSHOT_DATE_PATTERN = re.compile(r"(?i)as.?of|snapshot|valuation|report|statement|stichtag")

# Leading words of the cells in those text columns.
LONG = Vocabulary("long(position)?")  # "Long Term" and "Short Term" refer to tax or bonds
SHORT = Vocabulary("short(sell|sale|position)? sellshort")
HOLD_RATINGS = Vocabulary("hold keep neutral")
BUY_ACTIONS = Vocabulary("buy bought bot bto btc cover purchase kauf koop achat compra acquisto kop kopt")
SELL_ACTIONS = Vocabulary("sell sold sld sale stc sto verkauf verkoop vente venta venda vendita salj salt")
NON_TRADE_ACTIONS = Vocabulary(
    """dividend dividends div cdiv distribution reinvest reinvestment drip interest int deposit deposits
    withdrawal withdraw contribution transfer ach wire journal fee fees commission tax withholding split spl
    merger spinoff dividende dividendo dividendi ausschuttung ertrag zinsen einzahlung auszahlung gebuhr gebuhren
    steuer storting opname rente versement retrait frais utdelning insattning uttag cancell?ed rejected expired"""
)
# Matches anywhere in a cell.
DIVIDEND_PAYMENT_PATTERN = re.compile(r"(?i)(?:cash|ordinary|qualified) dividend|dividend received")
ORDER_ACTIONS = Vocabulary("order trade filled executed")  # another column specifies buy or sell

# Row labels of a holdings table.
CASH = PhraseVocabulary(
    rf"((total|free|settled|available|uninvested|us dollar|{CURRENCY_CODES.lower()}) )?cash"
    r"( (and |or )?(balance|position|account|reserves?|sweep|equivalents?|investments?|other|cash|money|\w{3})\b.*)?"
    r"|.*\b(money market|sweep|deposit progra?m)\b.*|us dollars?|euros?"
    r"|pending activity|core position|margin (balance|loan)"
    r"|liquiditat|bargeld|kontostand|guthaben|liquidites|especes|efectivo|liquidita|kontanter|现金|現金"
)
# The tickers of US money market funds end in XX. COP, SAR and ILS are tickers as well as currencies.
CASH_SYMBOL_PATTERN = re.compile(rf"[A-Z]{{3}}XX\**|(?!COP|SAR|ILS)({CURRENCY_CODES})|CORE\*+|FCASH\**")
OPTION = PhraseVocabulary(
    r"((equity|stock|equity and index) )?((put|call) )?(options?|opt|optn)|puts?|calls?"
)
DERIVATIVE = PhraseVocabulary(OPTION, "futures?|fut|warrants?")
# AAA 231215C00110000, -AAA231215C110, AAA 12/15/2023 110.00 C and AAA 15DEC23 110 C.
OPTION_SYMBOL_PATTERN = re.compile(r"[-+ ]*[A-Z.]{1,6}( *\d{6}[CP][\d.]+| \d\d[/A-Z\d]+ [\d.]+ [CP])")
UNDATED_LOT_PATTERN = re.compile(r"(?i)|various|multiple|unknown|n/a")  # in the ticker column
# Labels of total rows. They exclude fund names such as Total Bond Market.
TOTAL_ROW_LABEL = PhraseVocabulary(
    r"(\w+ )*(sub ?)?totals?|sub ?total .*|total (in |of )?(stocks|funds|bonds|equities|\w{3})"
)

# Row labels and headers of a statement's summary, such as the Net Asset Value section of Interactive Brokers.
SUMMARY_CASH = PhraseVocabulary(
    # The lookaheads exclude "Cash and stocks", flows such as "Cash in", and the names of currencies.
    r"(?!.*\b(and|or) (?!cash|money|equiv))(?!.* (in|out|fee|div|tax)$)"
    rf"(?!(us dollars?|euros?|pending activity)$){CASH}",
    r"(ending|closing|net|capital|income)( settled)? cash( balance)?|cash (on|in) (hand|account|\w{3})",
    r"(cash|amount) available( (to|for) \w+)?",
)
PARTIAL_CASH_PATTERN = re.compile(r"(?i)settled|available|free")
SUMMARY_TOTAL = PhraseVocabulary(
    r"(grand |account |portfolio )?total( (account |portfolio |market )?(value|assets))?|(account|portfolio) value"
    r"|net (asset|liquidation|account) value|(total )?(stocks?|equit(y|ies)|securities|investments?)( value)?"
)
BALANCE = PhraseVocabulary(MARKET_VALUE, r"((current|ending|closing) )?(total|balance|amount)")
NON_BALANCE_PATTERN = re.compile(
    r"(?i)prior|previous|begin|start|opening|change|target|model|gain|yield|interest|rate|to.date|[my]td"
)
BASE_CURRENCY_LABEL = PhraseVocabulary(r"(base|account|reporting) currency( summary)?")

# Section titles of a statement.
POSITIONS_TITLE_PATTERN = re.compile(
    r"(?i)position|holding|portfolio|depot|bestand|portefeuille|cartera|innehav"
)
ACCOUNT_TITLE_PATTERN = re.compile(
    r"(?i)(?<![a-z])(account|acct|konto|depot|compte|individual|joint|brokerage|taxable|ira|roth|rollover"
    r"|40[13] ?\(?[kb]|hsa|custodial|tfsa|rrsp|resp|fhsa|isa|sipp|gia|pea)(?![a-z])"
    r"|(\.\.\.|[x*]{2}-?)\d{3}|^[a-z]?\d[\d-]{6,}$"
)
ASSET_CLASS_TITLE_PATTERN = re.compile(
    r"(?i)^$|\b(stocks?|equit(y|ies)|bonds?|funds?|etfs?|options?|cash|fixed income|securities|totals?)\b"
)
NON_POSITIONS_TITLE_PATTERN = re.compile(
    r"(?i)closed|sold|realized|realised|performance|transaction|trades|activity|history|dividend|watch|bench|target"
)
NON_SUMMARY_TITLE_PATTERN = re.compile(rf"{NON_POSITIONS_TITLE_PATTERN.pattern}|change|deposit|interest")


def is_summary_label(label: str) -> bool:
    return SUMMARY_LABEL_PATTERN.fullmatch(label.lower().strip(" .:*")) is not None


def is_position_header(text_names: Sequence[str], numeric_names: Sequence[str]) -> bool:
    """Return whether a table with these column names lists tickers with position sizes, and no features to cluster."""
    if not HOLDING_TICKER.find_matches(text_names) or VARIABLE_NAME.find_matches(text_names):
        return False
    monetary_names = [
        name
        for name in numeric_names
        if name in SIZE or name in MULTIPLIER or PRICE_OR_METRIC_PATTERN.search(name)
    ]
    has_value = any(name in MARKET_VALUE or COST_PATTERN.search(name) for name in numeric_names)
    is_statement = (
        QUANTITY.find_matches(numeric_names)
        and (has_value or len(numeric_names) == 2)
        and len(monetary_names) > MIN_MONETARY_FRACTION * len(numeric_names)
    )
    has_only_sizes = (
        numeric_names and TICKER.find_matches(text_names) and all(name in SIZE for name in numeric_names)
    )
    return bool(is_statement or has_only_sizes)


def is_recognized_column_name(name: str) -> bool:
    return name in DATE or name in ID or name in FIELD


def _get_last_token(name: str) -> str:
    return "".join(tokenize_name(name)[-1:])


def is_code_name(name: str) -> bool:
    """Return whether `name` denotes a code: `cik` or `Account No.`, not `bid`, `No. of trades` or `code_coverage`."""
    return _get_last_token(name) in CODE_SUFFIX or name in CODE or tokenize_name(name)[:1] == ("id",)


def is_classification_name(name: str) -> bool:
    """Return whether `name` denotes a classification: `GICS Sector` or `ISO country`, but not `Rank in sector`.

    The integers in such a column are codes.
    """
    return _get_last_token(name) in CLASSIFICATION_SUFFIX and not {"per", "of", "in", "by", "vs", "to"} & set(
        tokenize_name(name)
    )


def is_date_name(name: str) -> bool:
    return name in DATE or _get_last_token(name) in DATE_SUFFIX


def compute_metric_fraction(names: Iterable[str]) -> float:
    """Return the fraction of `names` that look like financial metrics."""
    is_metric = [METRIC_PATTERN.search(" ".join(tokenize_name(name))) is not None for name in names]
    return sum(is_metric) / max(len(is_metric), 1)
