"""Keys of `features` with a `*`: one rule for many inputs."""

import fnmatch
import glob
from collections.abc import Collection, Mapping, Sequence

from tfx_remap import limits
from tfx_remap.errors import RemapError, listing, show
from tfx_remap.spec.feature import Feature


def matches(pattern: str, name: str) -> bool:
    """Only `*` is special, since brackets and question marks are common in column names."""
    return fnmatch.fnmatchcase(name, "*".join(map(glob.escape, pattern.split("*"))))


def expand(features: Mapping[str, Feature], inputs: Sequence[str], taken: Collection[str]) -> dict[str, Feature]:
    """No pattern takes an input that has a feature of its own, or one of `taken`."""
    patterns = {key for key, feature in features.items() if "*" in key and not feature.from_ and key not in inputs}
    free = [name for name in dict.fromkeys(inputs) if name not in features and name not in taken]
    expanded: dict[str, Feature] = {}
    for key, feature in features.items():
        if key not in patterns:
            expanded[key] = feature
            continue
        names = [name for name in free if matches(key, name)]
        if not names:
            raise RemapError(f"The pattern {show(key)} matches no input that is left. Those are: {listing(free)}.")
        for name in names:
            if expanded.setdefault(name, feature) != feature:
                rivals = listing(sorted(pattern for pattern in patterns if matches(pattern, name)))
                raise RemapError(f"The input {show(name)} matches the patterns {rivals}. Give it a feature of its own.")
        if len(expanded) > limits.FEATURES:
            raise RemapError(f"The patterns make more than {limits.FEATURES:,} features. Narrow them.")
    return expanded
