"""The demo's sentences: who does what, when, to how many things of what colour, in five languages.

A word is written `text` or, where espeak-ng needs another spelling to say it, `text=spelling`.
"""

import itertools

from tolmach.tasks import is_unspaced

SLOTS = ("time", "subject", "verb", "number", "colour", "object")
_OPTIONAL = ("number", "colour")

_ORDER = {
    "en": "subject verb number colour object time",
    "de": "time verb subject number colour object",
    "es": "time subject verb number object colour",
    "ja": "time subject number colour object verb",
    "tr": "subject time number colour object verb",
}
_WORDS = {
    "en": {
        "time": "today, tomorrow, tonight",
        "subject": "the teacher, the doctor, the child, the farmer, the neighbour",
        "verb": "buys, sells, paints, washes",
        "number": "two, three, four, five",
        "colour": "red, blue, black, white",
        "object": "cars, hats, plates, boats, shoes",
    },
    "de": {
        "time": "heute, morgen, heute Abend",
        "subject": "der Lehrer, der Arzt, das Kind, der Bauer, der Nachbar",
        "verb": "kauft, verkauft, bemalt, wäscht",
        "number": "zwei, drei, vier, fünf",
        "colour": "rote, blaue, schwarze, weiße",
        "object": "Autos, Hüte, Teller, Boote, Schuhe",
    },
    "es": {
        "time": "hoy, mañana, esta noche",
        "subject": "el profesor, el médico, el niño, el granjero, el vecino",
        "verb": "compra, vende, pinta, lava",
        "number": "dos, tres, cuatro, cinco",
        "colour": "rojos, azules, negros, blancos",
        "object": "coches, sombreros, platos, barcos, zapatos",
    },
    "ja": {
        "time": "今日、=きょう, 明日、=あした, 今夜、=こんや",
        "subject": "先生は=せんせいわ, 医者は=いしゃわ, 子供は=こどもわ, 農家は=のうかわ, 隣人は=りんじんわ",
        "verb": "買う=かう, 売る=うる, 塗る=ぬる, 洗う=あらう",
        "number": "二つの=ふたつの, 三つの=みっつの, 四つの=よっつの, 五つの=いつつの",
        "colour": "赤い=あかい, 青い=あおい, 黒い=くろい, 白い=しろい",
        "object": "車を=くるまお, 帽子を=ぼうしお, 皿を=さらお, 船を=ふねお, 靴を=くつお",
    },
    "tr": {
        "time": "bugün, yarın, bu akşam",
        "subject": "öğretmen, doktor, çocuk, çiftçi, komşu",
        "verb": "alıyor, satıyor, boyuyor, yıkıyor",
        "number": "iki, üç, dört, beş",
        "colour": "kırmızı, mavi, siyah, beyaz",
        "object": "araba, şapka, tabak, tekne, ayakkabı",
    },
}

LANGUAGES = tuple(_ORDER)

Meaning = tuple[int | None, ...]  # for each slot, which word fills it


def lexicon(language: str) -> list[str]:
    """Every word of a language."""
    return [word for slot in SLOTS for word in _WORDS[language][slot].split(", ")]


def meanings() -> list[Meaning]:
    """Everything that can be said."""
    counts = {slot: len(_WORDS["en"][slot].split(", ")) for slot in SLOTS}
    return list(itertools.product(*([*range(counts[slot]), *[None] * (slot in _OPTIONAL)] for slot in SLOTS)))


def words(meaning: Meaning, language: str) -> list[str]:
    """The words that say `meaning`, in the language's own order."""
    choices = ((slot, meaning[SLOTS.index(slot)]) for slot in _ORDER[language].split())
    return [_WORDS[language][slot].split(", ")[choice] for slot, choice in choices if choice is not None]


def sentence(meaning: Meaning, language: str) -> str:
    written = [word.partition("=")[0] for word in words(meaning, language)]
    if is_unspaced(language):
        return "".join(written) + "。"
    text = " ".join(written)
    return text[0].upper() + text[1:] + "."
