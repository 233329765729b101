"""Fits a spec and the feature lists of a tf.SequenceExample schema to each other."""

from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.feature import Feature
from tfx_remap.spec.model import Spec


def fitted(spec: Spec, schema: RawSchema, has_function: bool = False) -> tuple[Spec, RawSchema]:
    """A feature list whose steps are alike becomes a list, or a list of groups, even where it has no steps.

    A function gets the feature lists that the spec leaves alone as it would from Transform.
    """
    if not schema.has_feature_lists:
        return spec, schema
    named = {*_sources(spec), *spec.omit, *spec.keep, *spec.drop_rows, *spec.keep_rows, *spec.files.values()}
    schema = schema.with_list_names(named, has_function)
    spec = spec.expanded(schema.features)
    if not has_function:
        spec = spec.replace(
            features={**spec.features, **dict.fromkeys(spec.passed_through(schema.even_lists), Feature())}
        )
    return spec, schema.with_groups(_sources(spec))


def _sources(spec: Spec) -> set[str]:
    return {source for feature in spec.outputs.values() for source in feature.sources}
