"""What a spec does with each of the input's columns, as far as that bears on how they are read."""

from dataclasses import dataclass

from tfx_remap.spec.model import Spec


@dataclass(frozen=True)
class Usage:
    read: frozenset[str] = frozenset()
    """Columns that an output, a filter or `files` is made from, or that `keep` names."""
    as_text: frozenset[str] = frozenset()
    """Columns whose spelling matters."""
    as_identity: frozenset[str] = frozenset()
    """Columns in which two values must never become one."""
    as_they_are: frozenset[str] = frozenset()
    """Columns that some output takes in another way than as text."""
    filtered: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()
    """Columns that only labels are made from."""
    omitted: tuple[str, ...] = ()
    """In lower case."""

    @classmethod
    def of(cls, spec: Spec) -> "Usage":
        by_way: dict[str | None, set[str]] = {"text": set(spec.files.values()), "identity": set()}
        for feature in spec.outputs.values():
            way = next(filter(None, (step.reads_as for step in feature.steps)), None)
            by_way.setdefault(way, set()).update(feature.sources)
        filtered = {*spec.drop_rows, *spec.keep_rows}
        labels, others = (
            {source for name, f in spec.outputs.items() if (name in spec.labels) == is_label for source in f.sources}
            for is_label in (True, False)
        )
        return cls(
            read=frozenset().union(*by_way.values(), filtered, spec.keep),
            as_text=frozenset(by_way["text"]),
            as_identity=frozenset(by_way["identity"]),
            as_they_are=frozenset().union(*(names for way, names in by_way.items() if way != "text")),
            filtered=frozenset(filtered),
            labels=frozenset(labels - others),
            omitted=tuple(name.lower() for name in spec.omit),
        )

    def ignores(self, name: str) -> bool:
        """Whether the column, or the whole object, of that name is omitted and nothing is made from it."""
        lower = f"{name.lower()}."
        is_omitted = any(lower.startswith(f"{omitted}.") for omitted in self.omitted)
        return is_omitted and not any(f"{read.lower()}.".startswith(lower) for read in self.read)
