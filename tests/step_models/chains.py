"""Random chains of modelled steps, alone and on aligned lists."""

import math

from step_models.base import BAD, MODELS, Case, Column, UnfitError, need, scenario
from step_models.inputs import LAYOUTS, LIST, class_id, draw_column, word

_ATTEMPTS = 5000
_WIDEST_ELEMENT = 200


def until_fit(draw, *arguments):
    for _ in range(_ATTEMPTS):
        try:
            return draw(*arguments)
        except UnfitError:
            continue
    raise AssertionError(f"{draw.__name__} found nothing that fits {arguments[1:]}")


def extended(random, steps, column, kind):
    need(kind != "vocabulary" or not any(kind in step for step in steps))
    options, result = random.choice(MODELS[kind])(column, random)
    need(result.all_values() and math.prod(result.element_shape) <= _WIDEST_ELEMENT)
    return [*steps, {kind: options}], result


def wander(random, steps, column, count, kinds=None):
    """Adds up to `count` steps that refuse no row."""
    wanted = len(steps) + count
    for kind in random.choices(kinds or sorted(MODELS), k=10 * count):
        try:
            longer, result = extended(random, steps, column, kind)
        except UnfitError:
            continue
        if len(steps) < wanted and BAD not in result.rows:
            steps, column = longer, result
    return steps, column


def chain(random, name, kind, layout=None, with_bad_rows=False):
    """A case in which the step `kind` has random steps before and after it."""
    layout = layout or random.choice(LAYOUTS)
    given = draw_column(random, layout)
    steps, column = extended(random, *wander(random, [], given, random.randrange(3)), kind)
    need((BAD in column.rows) == with_bad_rows)
    if with_bad_rows:
        need(not column.is_learnt)
    else:
        steps, column = wander(random, steps, column, random.randrange(3))
    spec = {"features": {name: {"from": f"{name}_in", "steps": steps}}}
    return Case({f"{name}_in": (given, layout)}, spec, {name: column, f"{name}_in": given})


def _vectors_then_pad(random, name, layout):
    given = draw_column(random, layout, [(int, class_id)])
    steps, column = extended(random, [], given, random.choice(["one_hot", "relabel"]))
    need(column.element_shape)
    steps, column = extended(random, steps, column, "pad")
    need(BAD not in column.rows)
    return Case({name: (given, layout)}, {"features": {name: {"steps": steps}}}, {name: column})


@scenario
def one_vector_is_one_element(random, prefix):
    return _vectors_then_pad(random, prefix, random.choice(LAYOUTS[:2]))


@scenario
def aligned(random, prefix):
    """Each list loses elements by its own steps, and is left with those that no list lost."""
    items = draw_column(random, LIST, [(bytes, word)])
    given = {
        f"{prefix}_items": items,
        f"{prefix}_times": items.each_value(lambda _: random.randrange(9), dtype=int),
        f"{prefix}_marks": items.each_value(lambda _: random.randrange(4) / 2, dtype=float),
    }
    features, survivors, endings = {}, [], {}
    for name, column in given.items():
        steps, places, endings[name] = _removals(random, column)
        features[name] = {"steps": steps}
        survivors.append(places)
    kept = [sorted(set.intersection(*map(set, places))) for places in zip(*survivors, strict=True)]
    expected = {
        name: endings[name](
            column.replace(rows=[[row[i] for i in at] for row, at in zip(column.rows, kept, strict=True)])
        )
        for name, column in given.items()
    }
    need(all(column.all_values() for column in expected.values()))
    inputs = {name: (column, LIST) for name, column in given.items()}
    return Case(inputs, {"features": features, "aligned": [list(given)]}, expected)


def _removals(random, column):
    """Steps, the places in each row that survive them, and what is done to the list once it is in step."""
    from_places = Column(int, [list(range(len(row))) for row in column.rows])
    steps, places = wander(random, [], from_places, random.randrange(2), ["strip"])
    need(not any("values" in step["strip"] for step in steps))
    rows = places.rows
    if column.dtype is int and random.random() < 0.5:
        steps.append({"strip": {"values": [0, 1]}})
        rows = [[i for i in at if row[i] > 1] for row, at in zip(column.rows, rows, strict=True)]
    if column.dtype is not bytes:
        return steps, rows, lambda result: result
    length, side = random.randint(2, 4), random.choice(["left", "right"])
    steps.append({"pad": {"length": length, "value": "-", "truncate": True, "side": side}})

    def pad(row):
        filler = [b"-"] * (length - len(row))
        return filler + row if side == "left" else row + filler

    return steps, [at[:length] for at in rows], lambda result: result.each_row(pad)
