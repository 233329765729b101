"""`relabel`, `vocabulary`, `one_hot` and `multi_hot`."""

import collections
import functools

import tensorflow as tf
import tensorflow_transform as tft

from step_models.base import as_written, model, need, refuse_unless, some_values
from step_models.conversions import whole

_RESULTS = {int: [0, 3, -7, 2**40], float: [0.5, -1.25, 2.5], bytes: [b"x", b"", b"long one", b"007"]}


@model("relabel")
def relabel(column, random):
    unknown = random.choice(["error", "keep", "drop", "default"])
    dtype = column.dtype if unknown == "keep" else random.choice(list(_RESULTS))
    width = 0 if unknown == "keep" else random.choice([0, 0, 2])

    def result():
        return random.choices(_RESULTS[dtype], k=width) if width else random.choice(_RESULTS[dtype])

    def written(value):
        return list(map(as_written, value)) if width else as_written(value)

    def looked_up(value):
        refuse_unless(value in mapping or unknown != "error")
        return mapping.get(value, value if unknown == "keep" else default)

    mapping, default = {key: result() for key in some_values(column, random, 12)}, result()
    options = {"mapping": {as_written(key): written(value) for key, value in mapping.items()}}
    options |= {"default": written(default)} if unknown == "default" else {"unknown": unknown}
    if unknown == "drop":
        need(not column.element_shape)
        column = column.each_row(lambda row: [value for value in row if value in mapping])
    shape = (*column.element_shape, width) if width else column.element_shape
    return options, column.each_value(looked_up, dtype=dtype, element_shape=shape)


def token(value):
    return value if isinstance(value, bytes) else b"%d" % value


@functools.cache
def hashed(value, buckets):
    return int(tft.hash_strings(tf.constant([token(value)]), buckets)[0])


def as_tokens(column):
    need(not column.tolerance)
    return column.each_value(whole, dtype=int) if column.dtype is float else column


def _draw_unknown(random):
    unknown = random.choice([{}, {}, {"buckets": 3}, {"unknown": "drop"}, {"unknown": "error"}])
    return {**unknown, "padding": True} if random.random() < 0.4 else dict(unknown)


def _reserved(options):
    """How many ids go to padding, and how many to unknown values."""
    return int("padding" in options), 0 if "unknown" in options else options.get("buckets", 1)


def _as_ids(column, known, options):
    first, buckets = _reserved(options)
    ids = {value: first + place for place, value in enumerate(known)}

    def looked_up(value):
        refuse_unless(value in ids or buckets)
        return ids[value] if value in ids else first + len(ids) + hashed(value, buckets)

    if options.get("unknown") == "drop":
        need(not column.element_shape)
        column = column.each_row(lambda row: [value for value in row if value in ids])
    size = options.get("capacity", first + len(ids) + buckets)
    return column.each_value(looked_up, dtype=int, id_count=size, padding_id=0 if first else None)


@model("vocabulary")
def fixed_vocabulary(column, random):
    column = as_tokens(column)
    known = some_values(column, random, 9)
    options = {"values": list(map(as_written, known)), **_draw_unknown(random)}
    return options, _as_ids(column, known, options)


@model("vocabulary")
def learnt_vocabulary(column, random):
    return _learnt(column, random, _draw_unknown(random) | random.choice([{}, {"top_k": 3}, {"min_count": 2}]))


@model("vocabulary")
def vocabulary_of_fixed_size(column, random):
    return _learnt(column, random, _draw_unknown(random) | {"padding": True, "capacity": random.choice([6, 40])})


def _learnt(column, random, options):
    column = as_tokens(column)
    counts = collections.Counter(column.training_values())
    options |= random.choice([{}, {"order": "sorted"}])
    ranked = sorted(counts, key=lambda value: (counts[value], token(value)), reverse=True)
    room = options["capacity"] - sum(_reserved(options)) if "capacity" in options else options.get("top_k")
    known = [value for value in ranked if counts[value] >= options.get("min_count", 1)][:room]
    need(known)
    return options, _as_ids(column, sorted(known) if "order" in options else known, options).replace(is_learnt=True)


def _depth(column, random):
    need(column.dtype is not bytes and not column.tolerance)
    return ({}, column.id_count) if column.id_count else ({"depth": (depth := random.randint(5, 7))}, depth)


def _id(value, depth):
    refuse_unless(0 <= value < depth)
    return whole(value)


@model("one_hot")
def one_hot(column, random):
    options, depth = _depth(column, random)
    return options, column.each_value(
        lambda value: [float(place == _id(value, depth)) for place in range(depth)],
        dtype=float,
        element_shape=(*column.element_shape, depth),
    )


@model("multi_hot")
def multi_hot(column, random):
    options, depth = _depth(column, random)
    need(depth < 200)

    def marked(row):
        ids = {_id(value, depth) for value in row} - {column.padding_id}
        return [float(place in ids) for place in range(depth)]

    return options, column.flattened().each_row(marked, dtype=float, id_count=None, padding_id=None)
