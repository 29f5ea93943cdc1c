"""Varied plain English, so that a benchmark's replies do not compress like one repeated string."""

WORDS = {
    "opener": "Then, Meanwhile, Later, Usually, Sometimes, Yesterday, However, Afterwards, Today, Luckily, "
    "Eventually, Often, Perhaps, Still, Instead, Finally,",
    "article": "the the the that this every our their one another each your",
    "adjective": "small quiet early broken careful narrow bright heavy distant useful patient empty sudden "
    "modern wooden honest crowded gentle strange yellow tired simple local famous hidden steep warm "
    "ordinary curious second missing rough formal cheap ancient polite northern busy plain eager",
    "noun": "teacher river engine letter garden window market report bridge farmer kitchen signal journey "
    "library doctor ladder village budget painter harbour machine student blanket council forest ticket "
    "neighbour recipe station question mirror island driver contract lantern meeting orchard sailor "
    "camera factory answer basket mountain editor package theatre compass visitor notebook schedule "
    "workshop balcony customer drawing election fountain hospital message passenger railway shelter",
    "verb": "found carried watched repaired followed described moved opened measured ignored painted "
    "checked replaced visited covered noticed delivered remembered crossed counted protected explained "
    "reached cleaned ordered changed missed joined tested collected praised lifted studied passed sold",
    "link": "near behind beside under before after without beyond inside toward despite above around against",
    "conjunction": "and but because while although so until whenever unless since",
}
CHOICES = {kind: words.split() for kind, words in WORDS.items()}
SHAPES = [
    shape.split()
    for shape in (
        "article adjective noun verb article noun link article adjective noun",
        "opener article noun verb article adjective noun",
        "article noun verb article noun conjunction article adjective noun verb article noun",
        "opener article adjective noun link article noun verb article noun",
    )
]


def sentence(random):
    return " ".join(random.choice(CHOICES[kind]) for kind in random.choice(SHAPES)).capitalize() + ". "


def prose(random, size):
    """Exactly `size` bytes."""
    text = ""
    while len(text) < size:
        text += sentence(random)
    return text[: size - 1] + "."
