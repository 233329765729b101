"""`split`, `clean_text`, `replace` and `path_part`."""

import re

from step_models.base import flat, is_text, model, need, refuse_unless


@model("split")
def split(column, random):
    need(column.dtype is bytes)
    separator = random.choice([None, "|", "a", "./"])
    return {"separator": separator} if separator else {}, column.flattened().each_row(
        lambda row: flat([text.split(separator and separator.encode()) for text in row])
    )


@model("clean_text")
def clean_text(column, random):
    need(column.dtype is bytes)
    lower, trim = random.choice([(True, False), (False, True), (True, True)])

    def cleaned(value):
        refuse_unless(is_text(value) or not lower)
        text = value.decode(errors="surrogateescape")
        text = text.lower() if lower else text
        return (text.strip() if trim else text).encode(errors="surrogateescape")

    return {"lower": lower, "trim": trim}, column.each_value(cleaned)


@model("replace")
def replace(column, random):
    need(column.dtype is bytes and all(map(is_text, column.all_values())))
    pattern, by = random.choice([("[^a-zÄ ]+", ""), ("[|,./]", " "), ("(a|r)(.)", r"\2\1"), ("^.", r"\\"), ("a", "é")])
    return {"pattern": pattern, "by": by}, column.each_value(lambda text: re.sub(pattern, by, text.decode()).encode())


@model("path_part")
def path_part(column, random):
    need(column.dtype is bytes)
    index = random.choice([-2, -1, 0, 1])

    def part(path):
        parts = [part for part in path.replace(b"\\", b"/").split(b"/") if part not in (b"", b".")]
        refuse_unless(-len(parts) <= index < len(parts))
        return parts[index]

    return {"index": index}, column.each_value(part)
