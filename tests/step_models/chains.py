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


def extended(random, steps, column, kind, model=None):
    need(kind != "vocabulary" or not any(kind in step for step in steps))
    options, result = (model or random.choice(MODELS[kind]))(column, random)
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


def chain(random, name, kind, layout=None, model=None, with_bad_rows=False):
    """A case in which the step `kind` has random steps before and after it."""
    layout = layout or random.choice(LAYOUTS)
    given = draw_column(random, layout)
    steps, column = extended(random, *wander(random, [], given, random.randrange(3)), kind, model)
    need((BAD in column.rows) == with_bad_rows)
    if with_bad_rows:
        need(not column.is_learnt)
    else:
        steps, column = wander(random, steps, column, random.randrange(2))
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
def padded_ids(random, prefix):
    """The padding id reaches `pad` and `multi_hot`."""
    given = draw_column(random, LIST, [(bytes, word)])
    steps, column = extended(random, [], given, "vocabulary")
    need(column.padding_id == 0 and BAD not in column.rows)
    steps, padded = extended(random, *extended(random, steps, column, "strip"), "pad")
    need(BAD not in padded.rows)
    longer, marks = extended(random, steps, padded, "multi_hot")
    features = {prefix: {"steps": steps}, f"{prefix}_marks": {"from": prefix, "steps": longer}}
    return Case({prefix: (given, LIST)}, {"features": features}, {prefix: padded, f"{prefix}_marks": marks})


@scenario
def aligned(random, prefix):
    """Each list is left with the elements that no list lost. A `pad` then truncates them all."""
    items = draw_column(random, LIST, [(bytes, word)])
    times = items.each_value(lambda _: random.randrange(9), dtype=int)
    marks = items.each_value(lambda _: random.randrange(4) / 2, dtype=float)
    places = Column(int, [list(range(len(row))) for row in items.rows])
    by_place, left = extended(random, [], places, "strip")
    need("values" not in by_place[0]["strip"])
    length = random.randint(2, 3)
    kept = [[i for i in at if row[i] > 1][:length] for row, at in zip(times.rows, left.rows, strict=True)]
    need(any(len(at) == length for at in kept))

    def in_step(column):
        return column.replace(rows=[[row[i] for i in at] for row, at in zip(column.rows, kept, strict=True)])

    padded = in_step(items).each_row(lambda row: [b"-"] * (length - len(row)) + row)
    lists = {
        f"{prefix}_items": (
            items,
            [{"pad": {"length": length, "value": "-", "truncate": True, "side": "left"}}],
            padded,
        ),
        f"{prefix}_times": (times, [{"strip": {"values": [0, 1]}}], in_step(times)),
        f"{prefix}_marks": (marks, by_place, in_step(marks)),
    }
    return Case(
        {name: (given, LIST) for name, (given, _, _) in lists.items()},
        {"features": {name: {"steps": steps} for name, (_, steps, _) in lists.items()}, "aligned": [list(lists)]},
        {name: result for name, (_, _, result) in lists.items()},
    )
