"""Language codes: Whisper's, plus `zh-Hant` for Traditional Chinese."""

from edge_runtime.errors import SettingsError

ENGLISH = "en"

_TABLE = """
af Afrikaans, am Amharic, ar Arabic, as Assamese, az Azerbaijani, ba Bashkir, be Belarusian, bg Bulgarian, bn Bengali,
bo Tibetan, br Breton, bs Bosnian, ca Catalan, cs Czech, cy Welsh, da Danish, de German, el Greek, en English,
es Spanish, et Estonian, eu Basque, fa Persian, fi Finnish, fo Faroese, fr French, gl Galician, gu Gujarati, ha Hausa,
haw Hawaiian, he Hebrew, hi Hindi, hr Croatian, ht Haitian, hu Hungarian, hy Armenian, id Indonesian, is Icelandic,
it Italian, ja Japanese, jw Javanese, ka Georgian, kk Kazakh, km Khmer, kn Kannada, ko Korean, la Latin,
lb Luxembourgish, ln Lingala, lo Lao, lt Lithuanian, lv Latvian, mg Malagasy, mi Maori, mk Macedonian, ml Malayalam,
mn Mongolian, mr Marathi, ms Malay, mt Maltese, my Burmese, ne Nepali, nl Dutch, nn Nynorsk, no Norwegian, oc Occitan,
pa Punjabi, pl Polish, ps Pashto, pt Portuguese, ro Romanian, ru Russian, sa Sanskrit, sd Sindhi, si Sinhala, sk Slovak,
sl Slovenian, sn Shona, so Somali, sq Albanian, sr Serbian, su Sundanese, sv Swedish, sw Swahili, ta Tamil, te Telugu,
tg Tajik, th Thai, tk Turkmen, tl Tagalog, tr Turkish, tt Tatar, uk Ukrainian, ur Urdu, uz Uzbek, vi Vietnamese,
yi Yiddish, yo Yoruba, yue Cantonese, zh Chinese, zh-Hant Traditional Chinese
"""
NAMES: dict[str, str] = dict(entry.strip().split(" ", 1) for entry in _TABLE.split(","))

_NOT_LATIN = """
am ar as ba be bg bn bo el fa gu he hi hy ja ka kk km kn ko lo mk ml mn mr my ne pa ps ru sa sd si sr ta te tg th tt uk
ur yi yue zh
"""
NOT_LATIN = frozenset(_NOT_LATIN.split())
# As the headers of people's own tables have them.
_OTHER_NAMES = """
ar العربية 阿拉伯语, de deutsch allemand alemán 德语 德文 deu ger, en englisch anglais inglés
inglese 英语 英文 英語 eng, es español espanol spanisch espagnol 西班牙语 spa, fr français francais
französisch francés 法语 法文 fra fre, it italiano italienisch 意大利语 ita, ja 日本語 日语 日文 jpn, ko
한국어 韩语 kor, nl nederlands nld, pl polski, pt português portugues 葡萄牙语, ro română, ru русский
俄语 rus, tr türkçe, uk українська, zh 中文 汉语 简体中文 中国語 chinesisch zho, zh-Hant 繁體中文 繁体中文
chinese-traditional
"""

_SPELLINGS = (
    {name.lower(): code for code, name in NAMES.items()}
    | {code.lower(): code for code in NAMES}
    | {name: code for code, *names in map(str.split, _OTHER_NAMES.split(",")) for name in names}
    | {"simplified chinese": "zh"}
    | {"zh-tw": "zh-Hant", "zh-hk": "zh-Hant", "mandarin": "zh", "cmn": "zh", "nb": "no", "jv": "jw", "fil": "tl"}
)


def language_code(spelling: str) -> str:
    """Our code for a code, a locale such as `pt_BR`, or an English name, in any letter case."""
    parts = spelling.strip().lower().replace("_", "-").split("-")
    for key in ("-".join(parts[:2]), parts[0]):
        if key in _SPELLINGS:
            return _SPELLINGS[key]
    raise SettingsError(f"unknown language {spelling[:40]!r}: use a code such as en, de, es, zh or zh-Hant")


def spoken(code: str) -> str:
    """The language without its script, which is all that sound has."""
    return code.partition("-")[0]
