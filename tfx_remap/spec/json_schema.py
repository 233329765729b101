"""The spec's JSON Schema, for editors. `python -m tfx_remap.spec.json_schema` prints spec.schema.json."""

import json
from collections.abc import Mapping
from typing import Any

from tfx_remap.spec.model import Spec
from tfx_remap.steps import AUGMENTATIONS, STEPS
from tfx_remap.steps.base import Operation


def json_schema() -> dict[str, Any]:
    schema = Spec.model_json_schema()
    schema["$defs"].update(Step=_one_of(STEPS), Augmentation=_one_of(AUGMENTATIONS))
    schema["properties"]["$schema"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _one_of(classes: Mapping[str, type[Operation]]) -> dict[str, Any]:
    options = {
        kind: {**cls.model_json_schema(), "type": ["object", "null"]}
        for kind, cls in sorted(classes.items())
        if cls.is_built_in()
    }
    entry = {
        "type": "object",
        "properties": options,
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    return {"anyOf": [entry, {"enum": list(options)}]}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
