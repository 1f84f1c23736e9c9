"""The table of exchanges, and the notations that attach an exchange to a ticker."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

# Country, quote currency, Yahoo Finance suffix | Bloomberg codes | MICs and the names that brokers and vendors use.
# A country's main exchange comes first. EU is for venues that list the securities of several countries.
_EXCHANGE_TABLE = """
US USD US | US UN UW UQ UR UA UP UF UV | XNYS XNAS XNGS XNMS XNCM XASE ARCX BATS OTCM NYSE NASDAQ AMEX ARCA NYSEARCA
    NYSEAMERICAN NYSEMKT NASDAQNMS NASDAQGS NASDAQGM NASDAQCM NMS NGM NCM NYQ PCX NSDQ NDQ NSY ISLAND IEX OTC PINK PNK
    OTCMKTS NEWYORKSTOCKEXCHANGE USA UNITEDSTATES WIKI
US USD CBT | | XCBT CBOT
US USD CME | | XCME
US USD NYB | | IFUS NYBOT
US USD CMX | | CECS COMEX
US USD NYM | | XNYM NYMEX
AE AED AE | DB UH | XDFM DFM
AE AED AD | DH | XADS ADX
AR ARS BA | AR | XBUE BCBA BYMA BUENOSAIRES
AT EUR VI | AV | XVIE XWBO VIE VIENNA WIEN WIENERBOERSE
AU AUD AX | AU AT | XASX ASX SYDNEY
AU AUD XA | AH | CHIA XAUS CHIXAU
BE EUR BR | BB | XBRU EBR BRU BRUSSELS ENEXTBE
BR BRL SA | BZ BS | BVMF B3 BOVESPA SAO SAOPAULO
CA CAD TO | CN CT | XTSE TSX TOR TORONTO
CA CAD V | CV | XTSX TSXV CVE VENTURE TSXVENTURE
CA CAD CN | CF | CNSX XCNQ CNQ
CA CAD NE | QF | NEOE NEO AEQLIT CBOECANADA
CH CHF SW | SW SE VX | XSWX XVTX SIX SWX EBS VTX SWISS SIXSWISS ZURICH
CL CLP SN | CI CC | XSGO SANTIAGO
CN CNY SS | CH CG C1 | XSHG SSE SHA SHH SHANGHAI SEHKNTL
CN CNY SZ | CS C2 | XSHE SZSE SHE SHZ SHENZHEN SEHKSZSE
CO COP CL | CB CX | XBOG BVC
CZ CZK PR | CP CK | XPRA PRA PRAGUE
DE EUR DE | GY GR | XETR XETRA XET ETR GER IBIS IBIS2 DEUTSCHEBOERSE
DE EUR F | GF | XFRA FRA FWB FWB2 FRANKFURT
DE EUR BE | GB | XBER BER BERLIN
DE EUR BM | | XBMS
DE EUR DU | GD | XDUS DUS DUSSELDORF
DE EUR HM | GH | XHAM HAM HAMBURG
DE EUR HA | GI | XHAN HAN HANNOVER
DE EUR MU | GM | XMUN MUN MUNICH GETTEX
DE EUR SG | GS | XSTU STU SWB STUTTGART
DK DKK CO | DC | XCSE CPH OMXC COPENHAGEN
EE EUR TL | ET | XTAL TALLINN
EG EGP CA | EY EC | XCAI EGX CAIRO
ES EUR MC | SM SQ | BMEX XMAD BME MCE MAD MADRID
EU EUR NX | | XEUR
EU EUR XD | | CEUX
FI EUR HE | FH | XHEL HEL HEX OMXH HELSINKI
FR EUR PA | FP | XPAR EPA PAR SBF PARIS
GB GBX L | LN | XLON LSE LON LSEETF AIM LONDON UK
GB USD IL | LI | ILSE IOB LSEIOB1
GB GBX AQ | PZ | AQXE AQSE AQUIS
GB GBX XC | IX | XCHI CHIX
GR EUR AT | GA | XATH ATH ATHEX ATHENS
HK HKD HK | HK | XHKG HKEX SEHK HKG HKSE HONGKONG
HU HUF BD | HB | XBUD BUD BUDAPEST
ID IDR JK | IJ | XIDX IDX JKT JAKARTA INDONESIA
IE EUR IR | ID | XDUB XMSM ISED DUBLIN IRISH
IL ILA TA | IT | XTAE TASE TLV TELAVIV
IN INR NS | IN IS | XNSE NSE NSI
IN INR BO | IB | XBOM BSE BOM BOMBAY
IS ISK IC | IR | XICE ICELAND REYKJAVIK
IT EUR MI | IM | MTAA XMIL BIT MIL BVME BVMEETF MILAN BORSAITALIANA
IT EUR TI | | EUTL ETLX EUROTLX
JP JPY T | JP JT | XTKS XJPX TYO TSEJ JPX TOKYO
KR KRW KS | KS KP | XKRX KRX KSC KOSPI KOREA SEOUL
KR KRW KQ | KQ | KQKS XKOS KOSDAQ
KW KWF KW | KK | XKFE XKUW KUWAIT
LT EUR VS | LH | XVIL XLIT VILNIUS
LV EUR RG | LR | XRIS RIGA
MX MXN MX | MM MF | XMEX BMV MEXI MEXICO
MY MYR KL | MK | XKLS KLSE BURSAMALAYSIA
NL EUR AS | NA | XAMS AMS AEB EAM AMSTERDAM
NO NOK OL | NO | XOSL OSL OSE OSLO OSLOBORS
NZ NZD NZ | NZ | XNZE NZX NZE
PH PHP PS | PM | XPHS PHILIPPINE
PL PLN WA | PW | XWAR WSE GPW WARSAW
PT EUR LS | PL | XLIS ELI BVL LISBON
QA QAR QA | QD | XQAT DSMD QATAR
RO RON RO | RO RE | XBSE BVB BUCHAREST
RU RUB ME | RM RX | MISX MOEX MCX MOSCOW
SA SAR SR | AB | XSAU SAU TADAWUL
SE SEK ST | SS | XSTO STO SFB OMXS STOCKHOLM
SG SGD SI | SP | XSES SGX SES SINGAPORE
TH THB BK | TB | XBKK SET BKK BANGKOK
TR TRY IS | TI | XIST BIST IST ISTANBUL
TW TWD TW | TT | XTAI TWSE TPE TAI TAIWAN
TW TWD TWO | | ROCO TPEX
VE VES CR | VC | XCAR CARACAS
VN VND VN | VN VM | XSTC HOSE
ZA ZAC JO | SJ | XJSE JSE JNB JOHANNESBURG
"""
# The suffixes of Reuters, Stooq and Tushare, and the lower-case letters of Trading 212, with their Yahoo suffixes.
_SUFFIX_ALIASES = {"O": "US", "OQ": "US", "N": "US", "K": "US", "S": "SW", "UK": "L", "SH": "SS"}
_TRADING_212_SUFFIXES = {"l": "L", "d": "DE", "p": "PA", "a": "AS", "e": "MC", "s": "SW", "m": "MI"}
_UNIT_CLASS = "UN"  # after a dot, this is a Canadian trust unit and not Bloomberg's code for New York
_GENERIC_WORD_PATTERN = re.compile(
    r"STOCKEXCHANGE|EXCHANGE|ALLMARKETS|MAINMARKET|^(NYSE)?EURONEXT|^NASDAQ(OMX)?(?=.)"
)
_SECTOR_SUFFIX_PATTERN = re.compile(r"(?i) (equity|index|curncy|comdty)$")


@dataclass(frozen=True)
class Exchange:
    """A trading venue. The exchanges of one `country` share their tickers."""

    country: str
    currency: str  # of most quotes; may be a subunit such as GBX
    suffix: str  # in Yahoo Finance notation, which omits US


def _index_exchanges() -> tuple[dict[str, Exchange], dict[str, Exchange], dict[str, Exchange]]:
    """Return the exchanges by Yahoo Finance suffix, by Bloomberg code and by name."""
    by_suffix, by_code, by_name = (dict[str, Exchange]() for _ in range(3))
    for row in _EXCHANGE_TABLE.replace("\n ", " ").strip().splitlines():
        fields, codes, names = (part.split() for part in row.split("|"))
        exchange = Exchange(*fields)
        by_suffix[exchange.suffix] = exchange
        by_code |= dict.fromkeys(codes, exchange)
        by_name |= dict.fromkeys(names, exchange)
    return by_suffix, by_code, by_name


EXCHANGE_BY_SUFFIX, _EXCHANGE_BY_BLOOMBERG_CODE, _EXCHANGE_BY_NAME = _index_exchanges()
US_EXCHANGE = EXCHANGE_BY_SUFFIX["US"]
_EXCHANGE_BY_COUNTRY = {exchange.country: exchange for exchange in reversed(EXCHANGE_BY_SUFFIX.values())}
_EXCHANGE_BY_DOTTED_CODE = (
    {code: exchange for code, exchange in _EXCHANGE_BY_BLOOMBERG_CODE.items() if code != _UNIT_CLASS}
    | {alias: EXCHANGE_BY_SUFFIX[suffix] for alias, suffix in _SUFFIX_ALIASES.items()}
    | EXCHANGE_BY_SUFFIX
)


@lru_cache(maxsize=2**10)
def find_exchange(text: str, currency: str = "") -> Exchange | None:
    """Return the exchange that a cell of an exchange column denotes, or None if it is unknown or ambiguous.

    Two letters may be a country, a Bloomberg code or a suffix, and TSE may be Toronto or Tokyo. The row's `currency`
    chooses among those.
    """
    key = re.sub(r"[\W_]", "", text.upper())
    if key == "TSE":
        candidates = [EXCHANGE_BY_SUFFIX["TO"], EXCHANGE_BY_SUFFIX["T"]]
    else:
        named = _EXCHANGE_BY_NAME.get(key) or _EXCHANGE_BY_NAME.get(_GENERIC_WORD_PATTERN.sub("", key))
        if named or key.startswith(("NASDAQG", "NASDAQC", "NEWYORK")):
            return named or US_EXCHANGE
        tables = (_EXCHANGE_BY_COUNTRY, _EXCHANGE_BY_BLOOMBERG_CODE, EXCHANGE_BY_SUFFIX)
        candidates = [table[key] for table in tables if key in table]
    candidates = [exchange for exchange in candidates if exchange.currency == currency] or candidates
    return candidates[0] if len({exchange.country for exchange in candidates}) == 1 else None


@lru_cache(maxsize=2**16)
def split_ticker(ticker: str) -> tuple[str, Exchange | None]:
    """Return the upper-case symbol and the exchange of `VOD.L`, `VOD LN Equity`, `LON:VOD`, `VOD:xlon` or `VODl_EQ`.

    The notation determines the meaning of a code: `600519.SS` is in Shanghai, and `VOLVB SS` in Stockholm.
    """
    ticker = unicodedata.normalize("NFKC", ticker).strip()  # full-width letters, from East Asian keyboards
    ticker = re.sub(r".+ \(([A-Z][A-Z.:-]+)\)$", r"\1", ticker)  # as in Apple Inc (AAPL)
    if re.fullmatch(r"[A-Za-z]{2}\.", ticker):  # London pads a symbol of two letters with a period
        return ticker[:2].upper(), EXCHANGE_BY_SUFFIX["L"]
    ticker = ticker.removesuffix(".")  # any other trailing period is punctuation
    if match := re.fullmatch(r"([A-Z\d._]+?)(?:_([A-Z]{2})|([a-z]))_EQ", ticker):
        suffix = _TRADING_212_SUFFIXES.get(match[3], "")
        return match[1], _EXCHANGE_BY_COUNTRY.get(match[2]) or EXCHANGE_BY_SUFFIX.get(suffix)
    text = _SECTOR_SUFFIX_PATTERN.sub("", ticker)
    is_company_name = " " in text and text != text.upper() and text != text.lower()  # as in Volvo AB
    text = text.upper()
    if match := re.fullmatch(r"(.+?)([ .:])(NASDAQ\.NMS|[A-Z][A-Z\d]*)", text):
        symbol, separator, code = match[1], match[2], match[3].replace(".", "")
        codes = _EXCHANGE_BY_DOTTED_CODE if separator == "." else _EXCHANGE_BY_BLOOMBERG_CODE
        has_exchange_prefix = separator == ":" and symbol in _EXCHANGE_BY_NAME
        exchange = codes.get(code) or _EXCHANGE_BY_NAME.get(code)
        if exchange and not (is_company_name or has_exchange_prefix):
            return symbol, exchange
    if match := re.fullmatch(r"([A-Z]{2,12}): ?(\w.*)|(WIKI)/(.+)", text):
        return match[2] or match[4], find_exchange(match[1] or match[3])
    return text, None
