"""Seeded ids, vectors, payloads, selectors and filters.

They draw on few keys and values, so that conditions often meet a value of another type,
a null, an empty list or a missing key.
"""

import random
import uuid

import numpy as np

DIMENSION = 12

KEYS = ["a", "b", "c", "x.y"]
WORDS = ["red", "Red", "blue", "", "1", "red fox", "Blue-FOX, 7", "żółć é", "a_b"]
SEARCHED_TEXTS = ["red", "fox RED", "fox blue", "7", "ŻÓŁĆ", "b", "fo", "", "-"]
INTEGERS = [0, 1, 2, 7, -3, 2**53 + 1, -(2**63)]
FLOATS = [0.1, 1.0, 2.5, -3.0, 1e300, 0.30000000000000004]
BOUNDS = [-3, 0, 0.1, 0.3, 1, 2, 2.5, 7, 1e300]
INSTANTS = [
    "2024-02-29",
    "2024-02-29T00:00:00Z",
    "2024-02-29 00:00:00.000001",
    "2024-02-29T01:00:00+01:00",
    "2024-02-28T23:30",
    "1969-12-31T19:00:00-05:30",
    "2031-12-01T08:15:59.5Z",
]
NOT_INSTANTS = ["2023-02-29", "2024-02-29T25:00:00Z", "2024-02-29T12"]


class Requests(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.ids = [*range(300), 2**53 + 1, 2**63, 2**64 - 1]
        self.ids += [uuid.UUID(int=self.getrandbits(128)) for _ in range(150)]
        self.repeated_vectors = [[0.0] * DIMENSION, self.fresh_vector()]

    def chance(self, probability):
        return self.random() < probability

    def several(self, make, least=0, most=3):
        return [make() for _ in range(self.randint(least, most))]

    def id(self):
        id = self.choice(self.ids)
        if isinstance(id, int):
            return id
        return self.choice([str(id), id.hex, id.hex.upper(), id.urn, f"{{{id}}}"])

    def fresh_vector(self):
        return np.float32([self.gauss(0, 1) for _ in range(DIMENSION)]).tolist()

    def vector(self):
        if self.chance(0.03):
            return list(self.choice(self.repeated_vectors))
        return self.fresh_vector()

    def sparse_vector(self):
        indices = self.sample([0, 1, 5, 1000, 2**32 - 1], self.randint(0, 4))
        return {"indices": indices, "values": [self.randint(1, 9) / 4 for _ in indices]}

    def scalar(self):
        kinds = [WORDS, WORDS, INTEGERS, FLOATS, [True, False, None]]
        return self.choice(self.choice([*kinds, INSTANTS + NOT_INSTANTS]))

    def value(self, depth):
        if depth == 0 or self.chance(0.5):
            return self.scalar()
        if self.chance(0.3):
            return self.object(depth - 1)
        element = self.choice([self.object, self.value])
        return self.several(lambda: element(depth - 1))

    def object(self, depth):
        return {key: self.value(depth) for key in KEYS if self.chance(0.6)}

    def payload(self):
        payload = self.object(2)
        if self.chance(0.003):
            payload["page"] = "long " * self.randint(100, 1500)
        return payload

    def path(self, steps=("", "", "", "[]", "[]", "[0]", "[1]")):
        def segment():
            key = self.choice(KEYS)
            return (f'"{key}"' if "." in key else key) + self.choice(steps)

        return ".".join(self.several(segment, 1, self.choice([1, 1, 1, 2, 3])))

    def with_payload(self):
        paths = self.several(self.path, 1)
        return self.choice(
            [True, True, False, paths, {"include": paths}, {"exclude": paths}]
        )

    def bounds(self, values):
        names = self.sample(["gt", "gte", "lt", "lte"], self.randint(1, 2))
        return {name: self.choice(values) for name in names}

    def match(self):
        values = self.choice([WORDS, INTEGERS])
        return self.choice(
            [
                {"value": self.choice([*values, True, False])},
                {"any": self.sample(values, self.randint(0, 5))},
                {"except": self.sample(values, self.randint(0, 5))},
                {"text": self.choice(SEARCHED_TEXTS)},
            ]
        )

    def condition(self, depth, is_nested):
        key = self.path()
        makers = [
            *[lambda: {"key": key, "match": self.match()}] * 4,
            lambda: {"key": key, "range": self.bounds(BOUNDS)},
            lambda: {"key": key, "range": self.bounds(INSTANTS)},
            lambda: {"key": key, "values_count": self.bounds(range(4))},
            lambda: {"is_empty": {"key": key}},
            lambda: {"is_null": {"key": key}},
        ]
        if not is_nested:
            makers.append(lambda: {"has_id": self.several(self.id, 0, 60)})
        if depth:
            makers.append(lambda: self.filter(depth - 1, is_nested))
            makers.append(
                lambda: {"nested": {"key": key, "filter": self.filter(depth - 1, True)}}
            )
        return self.choice(makers)()

    def filter(self, depth=2, is_nested=False):
        def condition():
            return self.condition(depth, is_nested)

        def clause(name):
            if name == "min_should":
                conditions = self.several(condition, 0, 5)
                return {"conditions": conditions, "min_count": self.choice([1, 1, 2])}
            if self.chance(0.15):
                return condition()
            return self.several(condition, self.chance(0.9), 1 if name == "must" else 3)

        names = ["must", "should", "must_not", "min_should"]
        names = self.choices(
            names, [4, 3, 2, 1], k=self.choice([0, *[1] * 12, 2, 2, 3])
        )
        return {name: clause(name) for name in names}
