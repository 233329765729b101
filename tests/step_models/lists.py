"""`strip`, `group` and `pad`."""

from step_models.base import as_written, filled, model, need, refuse_unless, some_values


def without(row, places):
    return [element for place, element in enumerate(row) if place not in places]


def _by_position(column):
    """`strip` refuses one vector a row, whose numbers might be what is meant."""
    need(not column.element_shape or any(len(row) > 1 for row in column.rows))
    return column


@model("strip")
def strip_every(column, random):
    every, start = random.randint(2, 3), random.choice([None, 0, 3])
    options = {"every": every} if start is None else {"every": every, "start": start}
    first = every - 1 if start is None else start
    return options, _by_position(column).each_row(lambda row: without(row, range(first, len(row), every)))


@model("strip")
def strip_indices(column, random):
    indices = random.sample(range(-5, 7), 3)
    return {"indices": indices}, _by_position(column).each_row(
        lambda row: without(row, [i if i >= 0 else len(row) + i for i in indices])
    )


@model("strip")
def strip_values(column, random):
    need(not column.element_shape)
    unwanted = some_values(column, random, 2)
    return {"values": list(map(as_written, unwanted))}, column.each_row(
        lambda row: [value for value in row if value not in unwanted]
    )


@model("strip")
def keep_first(column, random):
    most = random.randint(1, 4)
    return {"keep_first": most}, _by_position(column).each_row(lambda row: row[:most])


@model("strip")
def keep_last(column, random):
    most = random.randint(1, 4)
    return {"keep_last": most}, _by_position(column).each_row(lambda row: row[-most:])


@model("group")
def group(column, random):
    size = random.randint(1, 3)

    def grouped(row):
        refuse_unless(len(row) % size == 0)
        return [row[start : start + size] for start in range(0, len(row), size)]

    return {"size": size}, column.flattened().each_row(grouped, element_shape=(size,), id_count=None, padding_id=None)


def with_filler(column, value):
    """Ids stay ids only if the filler is one of them."""
    is_id = column.id_count and 0 <= value < column.id_count
    return column if is_id else column.replace(id_count=None, padding_id=None)


def draw_filler(column, random):
    return {int: random.choice([-1, 0]), float: -0.5, bytes: random.choice([b"PAD", b""])}[column.dtype]


@model("pad")
def pad(column, random):
    length, truncate, side = random.randint(1, 6), random.random() < 0.5, random.choice(["left", "right"])
    options, value = {"length": length, "truncate": truncate, "side": side}, column.padding_id
    if value is None:
        value = draw_filler(column, random)
        options["value"] = as_written(value)

    def padded(row):
        refuse_unless(truncate or len(row) <= length)
        filler = [filled(column.element_shape, value)] * (length - len(row))
        return filler + row[:length] if side == "left" else row[:length] + filler

    return options, with_filler(column, value).each_row(padded)
