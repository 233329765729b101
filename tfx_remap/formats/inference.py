"""Infers a schema from a survey of the input, where the caller gives none."""

from collections.abc import Collection, Sequence

from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.errors import RemapError, listing, show, suggest
from tfx_remap.formats import tables
from tfx_remap.formats.base import ColumnTypes
from tfx_remap.formats.survey import NUMBER_KINDS, Facts, Survey, refuse_doubtful_points
from tfx_remap.formats.usage import Usage
from tfx_remap.graph import feature_lists
from tfx_remap.graph.raw_schema import WHOLE_NUMBERS
from tfx_remap.spec.model import Spec

_INT, _FLOAT, _BYTES = schema_pb2.INT, schema_pb2.FLOAT, schema_pb2.BYTES
_TYPES = {"int64": _INT, "float32": _FLOAT, "string": _BYTES}
_AS_TEXT = "If it is text, say so with `read: {types: {NAME: string}}`."


def schema_of(
    survey: Survey, spec: Spec, earlier: ColumnTypes | None = None, unread: Sequence[schema_pb2.Feature] = ()
) -> schema_pb2.Schema:
    """`earlier` has the types of the previous graph's inputs, which are kept where they can be.

    `unread` are omitted columns that the survey passed over.
    """
    if not survey.rows:
        raise RemapError("The input has no readable rows to infer a schema from. Check it, or give a schema.")
    earlier = earlier or {}
    found = _by_one_spelling(survey, spec, earlier) if survey.has_tables else survey.columns
    spec = spec.expanded([*found, *(feature.name for feature in unread)])
    usage = Usage.of(spec)
    _refuse_differing_files(survey, spec, usage)
    _refuse_splits_without_labels(survey, spec, usage)
    for name in spec.read.types:
        if name not in found and not usage.ignores(name):
            raise RemapError(f"`read`, `types`: there is no input {show(name)}. {suggest(name, found)}")
    schema = schema_pb2.Schema(feature=[feature for feature in unread if feature.name not in found])
    for name, facts in sorted(found.items()):
        if not survey.has_tables:
            kind = _commonest_type(facts)
        elif name in spec.read.types:
            kind = _TYPES[spec.read.types[name]]
        else:
            kind = _table_type(name, facts, spec, usage, earlier.get(name))
        feature = schema.feature.add(name=name, type=kind)
        if survey.has_tables and usage.ignores(name):
            continue  # it is never read, so nothing is claimed of its shape
        is_chosen = survey.has_tables and name not in spec.read.types
        if is_chosen and kind == _FLOAT and not facts.kinds["float"] and _is_stored_as_it_is(name, spec):
            feature.annotation.tag.append(WHOLE_NUMBERS)
        has_gaps = facts.rows < survey.rows or (facts.has_gaps_as_number and kind != _BYTES)
        has_gaps |= bool(facts.kinds["nan"]) and kind != _FLOAT
        longest = max(facts.lengths, default=0)
        if longest and len(facts.lengths) == 1 and not has_gaps:
            feature.presence.min_fraction = 1
            feature.shape.dim.add(size=longest)
        elif longest <= 1:
            feature.value_count.min = feature.value_count.max = 1
    numeric = [each.name for each in schema.feature if each.type != _BYTES and not usage.ignores(each.name)]
    refuse_doubtful_points({name: found[name] for name in numeric})
    schema.feature.sort(key=lambda feature: feature.name)
    return feature_lists.nested(schema)


def known_text(survey: Survey, schema: schema_pb2.Schema, spec: Spec) -> frozenset[str]:
    """The columns that are text whatever the rest of the input holds, so that their values need no look."""
    usage = Usage.of(spec.expanded([feature.name for feature in schema.feature]))
    texts = {feature.name for feature in schema.feature if feature.type == _BYTES}
    wordy = {name for name, facts in survey.columns.items() if facts.kinds["text"] > facts.kinds.total() / 2}
    return frozenset(texts & {*wordy, *spec.read.types, *(usage.as_text - usage.as_they_are)})


def _by_one_spelling(survey: Survey, spec: Spec, earlier: Collection[str]) -> dict[str, Facts]:
    """Names that differ only in letter case are one column, spelt as the spec spells it, unless they meet in a file."""
    wanted = [*earlier, *spec.omit, *spec.read.types, *sorted(Usage.of(spec).read)]
    spellings = {name.lower(): name for name in (*sorted(survey.columns), *wanted)}
    found: dict[str, Facts] = {}
    for name, facts in survey.columns.items():
        spelt = name if name.lower() in survey.distinct_in_case else spellings[name.lower()]
        found.setdefault(spelt, Facts()).add(facts)
    return found


def _refuse_differing_files(survey: Survey, spec: Spec, usage: Usage) -> None:
    """A name is shown only if the files share another, since a file with no header has somebody's data there."""
    optional = {name.lower() for name in spec.read.optional}
    files = [({name.lower(): name for name in header}, path) for header, path in survey.headers.items()]
    files.sort(key=lambda file: file[1])
    for other in files[1:]:
        if not files[0][0].keys() & other[0].keys():
            raise RemapError(
                f"{files[0][1]} and {other[1]} have no column in common. Give both the same header, "
                "or leave one out of the input."
            )
        for (names, path), (own_names, own_path) in ((files[0], other), (other, files[0])):
            lacking = [names[n] for n in sorted(names.keys() - own_names.keys() - optional) if not usage.ignores(n)]
            if lacking and set(map(str.lower, lacking)) <= set(map(str.lower, usage.labels)):
                raise tables.no_labels(own_path, lacking)
            if lacking:
                is_alike = 2 * len(names.keys() & own_names.keys()) >= len(names)
                which = f"the column {listing(lacking)}" if is_alike else "most of the columns"
                raise RemapError(
                    f"{own_path} lacks {which} of {path}. Give both the same columns, leave one out of the input, "
                    "or list what files may lack under `read: {optional: [...]}`."
                )


def _refuse_splits_without_labels(survey: Survey, spec: Spec, usage: Usage) -> None:
    filled = {source for f in spec.outputs.values() if any(s.fixes_length for s in f.steps) for source in f.sources}
    singles = {name.lower() for name, facts in survey.columns.items() if max(facts.lengths, default=0) == 1}
    for split, names in sorted(survey.names_by_split.items()):
        absent = singles - set(map(str.lower, names))
        if lacking := sorted(name for name in usage.labels - filled if name.lower() in absent):
            raise tables.no_labels(f"The split {show(split)}", lacking)


def _commonest_type(facts: Facts) -> int:
    """A value of a tf.Example cannot change its type, so the others will be bad rows."""
    kinds = +facts.kinds
    return {"int": _INT, "float": _FLOAT}.get(kinds.most_common(1)[0][0], _BYTES) if kinds else _BYTES


def _table_type(name: str, facts: Facts, spec: Spec, usage: Usage, earlier: int | None) -> int:
    kinds = (+facts.kinds).keys() - {"nan"}
    if "float" in kinds:
        kinds -= {"exponent"}  # 12E3 is a number beside 0.5, and a code beside 5
    if name in usage.as_text and not (kinds == {"int"} and (name in usage.as_they_are or spec.passed_through([name]))):
        return _BYTES
    if not kinds:
        return earlier or (_FLOAT if facts.kinds["nan"] else _BYTES)
    if facts.has_quoted or not kinds <= NUMBER_KINDS:
        if earlier in (_INT, _FLOAT) and not usage.ignores(name):
            held = f"also {show(facts.a_word)}" if facts.a_word else "text"
            raise RemapError(
                f"The column {show(name)} held numbers in previous_graph, but now holds {held}, which would change "
                "what its values mean to a trained model. Correct such cells, or run without previous_graph."
            )
        if earlier is None:
            _refuse_spoilt_numbers(name, facts, spec)
        return _BYTES
    if earlier == _BYTES:
        return _BYTES
    if "float" in kinds:
        return _FLOAT
    if facts.outgrows_float32:
        return _INT
    return earlier or (_INT if kinds <= {"int", "scientific"} or name in usage.as_identity else _FLOAT)


def _is_stored_as_it_is(name: str, spec: Spec) -> bool:
    is_copied = any(name in feature.sources and not feature.steps for feature in spec.outputs.values())
    return is_copied or bool(spec.passed_through([name]))


def _refuse_spoilt_numbers(name: str, facts: Facts, spec: Spec) -> None:
    """Such a column would silently be text. That is safe only where a step reads it, or it is left out."""
    readers = [feature for feature in spec.outputs.values() if name in feature.sources]
    if any(feature.steps for feature in readers) or not (readers or spec.passed_through([name])):
        return
    kinds = facts.kinds
    numbers, words = sum(kinds[kind] for kind in NUMBER_KINDS), kinds["text"] + kinds["code"]
    are_few = numbers >= 9 * words or (words == 1 and kinds["float"] > 0)
    if kinds["marks"] and not words:
        cause = (
            f"numbers such as {show(facts.a_word)}, whose marks may stand for decimals or thousands. "
            'Name the decimal mark, as in `read: {decimal: ","}`'
        )
    elif kinds["error"] and numbers and not words:
        cause = "numbers and spreadsheet errors such as #DIV/0!. Correct or empty those cells"
    elif kinds["odd"] and numbers and not words:
        cause = f"numbers, some of them written as {show(facts.a_word)}. Write them all like -1234.5"
    elif kinds["text"] and facts.a_word and not kinds["code"] and are_few:
        cause = f"numbers, but also {show(facts.a_word)}. Correct or empty such cells"
    else:
        return
    raise RemapError(f"The column {show(name)} holds {cause}. {_AS_TEXT}")
