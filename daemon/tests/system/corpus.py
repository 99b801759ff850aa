"""A few texts with metadata, and a stand-in for an embedding model."""

import re
import zlib

import numpy as np

DIMENSION = 48

NOTES = {
    "otter": ("otters float on kelp", "animal", 2009, 4.5, ["sea", "fur"]),
    "heron": ("herons wade through reeds", "animal", 2015, 3.25, ["river"]),
    "badger": ("badgers dig deep setts", "animal", 2021, 0.1, []),
    "rye": ("rye bread needs sourdough", "food", 2009, 4.5, ["oven"]),
    "soup": ("kelp soup needs salt", "food", 2018, 2.0, ["sea", "stove"]),
    "comet": ("comets trail dust and ice", "sky", 2024, 5.0, ["ice"]),
}
TEXTS = {name: note[0] for name, note in NOTES.items()}


def metadata(name):
    text, topic, year, rating, tags = NOTES[name]
    return {
        "name": name,
        "title": text.title(),
        "topic": topic,
        "year": year,
        "rating": rating,
        "tags": tags,
        "seen": f"{year}-06-01T12:00:00Z",
    }


def word_numbers(text):
    return [zlib.crc32(word.encode()) for word in re.findall(r"\w+", text.lower())]


def embed(text):
    """Texts that share words are near, and all are a little alike, as with real models."""
    rngs = map(np.random.default_rng, [0, *word_numbers(text)])
    return (sum(rng.normal(size=DIMENSION) for rng in rngs) + 2).tolist()


def unit_vector(text):
    vector = np.array(embed(text))
    return vector / np.linalg.norm(vector)


def similarity(one, other):
    return unit_vector(one) @ unit_vector(other)


def nearest(query):
    """The names of the notes, the most similar first."""
    return sorted(TEXTS, key=lambda name: -similarity(query, TEXTS[name]))
