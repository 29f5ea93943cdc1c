"""Damages good input at random: JSON by its structure, and bytes as a disk or a network would."""

import copy
import json

ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 2**63, -(2**63), 1e300),
    *("", " ", "\0", "\ud800", "-1", "../..", "{", "x" * 5000, "9999-99-99T00:00:00Z"),
    *([], [None], [[]], [{}], ["text"], {}, {"type": None}, {"type": "text"}, {"type": []}),
]


def mutated(value, random):
    """A copy with one to three of its parts removed, doubled, swapped for another part, or made odd."""
    holder = [copy.deepcopy(value)]
    for _ in range(random.randint(1, 3)):
        if not (slots := list(_slots(holder[0]))):
            break
        (parent, key), (other, other_key) = random.choice(slots), random.choice(slots)
        chance, part = random.random(), parent[key]
        if isinstance(part, str) and part.startswith(('{"', '[{"')) and chance < 0.8:
            parent[key] = _mutated_text(part, random)
        elif chance < 0.2:
            del parent[key]
        elif chance < 0.3 and isinstance(parent, list):
            parent.insert(random.randrange(len(parent)), copy.deepcopy(part))
        else:
            parent[key] = copy.deepcopy(other[other_key] if chance < 0.45 else random.choice(ODD_VALUES))
    return holder[0]


def damaged(data, random):
    start = random.randrange(len(data) + 1)
    end = start + random.choice([0, 1, 20, len(data)])
    return (
        data[:start]
        + random.choice([b"", b"\0" * 9, b"\n", b"\r", b"[" * 2000, random.randbytes(9)])
        + data[end:]
    )


def _mutated_text(text, random):
    try:
        return json.dumps(mutated(json.loads(text), random))
    except ValueError:
        return text


def _slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _slots(value[key])
