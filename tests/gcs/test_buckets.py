"""Runs and the component on gs://, through TensorFlow's own client."""

import collections
import json
import os
import urllib.parse
import urllib.request

import pytest
import tensorflow as tf
from helpers import ONE_TEXT, column, rows_in, schema_of, serialize, spec_of
from tfx.types import standard_artifacts as artifacts
from tfx_helpers import importer, run_pipeline

from tfx_remap import Remap, RemapError, load, moving, paths, publishing, run
from tfx_remap.formats import tfrecord

SCHEMA = schema_of(x=ONE_TEXT)
MODULE = """
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    return {"x": inputs["x"], "scaled": tft.scale_to_0_1(inputs["x"]) * 4}
"""


def control(**failing):
    """The counts so far. Downloads of the objects named answer with that status from now on."""
    with urllib.request.urlopen(f"{os.environ['FAKE_GCS']}?fail={urllib.parse.quote(json.dumps(failing))}") as answer:
        return collections.Counter(json.load(answer))


def examples(folder, *values):
    paths.write(f"{folder}/Split-train/data.gz", tfrecord.compressed([serialize({"x": value}) for value in values]))
    return folder


def test_the_component_with_a_spec_and_with_a_module_file(tmp_path):
    paths.write("gs://b/schema/schema.pbtxt", str(SCHEMA))
    paths.write("gs://b/remap.yaml", "features: {x: {steps: [vocabulary]}}")
    (tmp_path / "code").mkdir()
    (tmp_path / "code/on_gcs.py").write_text(MODULE)
    nodes = [
        importer("examples", examples("gs://b/raw", "a", "b", "b"), artifacts.Examples, split_names='["train"]'),
        importer("schema", "gs://b/schema", artifacts.Schema),
    ]
    given = (*(node.outputs["result"] for node in nodes), "gs://b/remap.yaml")
    plain = Remap(*given).with_id("Plain")
    more = {"analyzer_cache": plain.outputs["updated_analyzer_cache"], "disable_statistics": False}
    both = Remap(*given, module_file=tmp_path / "code/on_gcs.py", **more).with_id("Both")
    run_pipeline(tmp_path, [*nodes, plain, both], "gs://b/root")
    assert rows_in("gs://b/root/Plain/transformed_examples/*") == [{"x": [1]}, {"x": [0]}, {"x": [0]}]
    assert [row["scaled"] for row in rows_in("gs://b/root/Both/transformed_examples/*")] == [[4], [0], [0]]
    assert load(*paths.children("gs://b/root/Both/transform_graph")).vocabulary("x") == ["b", "a", None]
    assert tf.io.gfile.glob("gs://b/root/Both/post_transform_stats/*/FeatureStats.pb")
    assert not [path for path in moving.files_under("gs://b/root") if "unfinished" in path]


@pytest.mark.parametrize("status", [503, 429, 401])
def test_an_outage_fails_the_run_and_only_a_missing_file_is_a_bad_row(status):
    paths.write("gs://b/files/one", "content")
    paths.write("gs://b/files/empty", "")
    data, spec = examples("gs://b/paths", "./one", "gone", "empty"), {"files": {"data": "x"}, "max_bad_rows": 1}
    control(**{"files/one": status})
    with pytest.raises(RemapError, match=f"gs://b/files/one.*{status}"):
        run(spec, data, f"gs://b/{status}", SCHEMA, files_root="gs://b/files")
    control()
    run(spec, data, f"gs://b/{status}", SCHEMA, files_root="gs://b/files")
    assert column(f"gs://b/{status}", "data") == [[b"content"], [b""]]


def test_publishing_moves_each_shard_once_and_no_bytes():
    with publishing.staging_for("gs://b/moved") as staging:
        shards = {f"Split-train/{number}.gz": f"{staging}/attempts/{number}/examples" for number in range(100)}
        for path in shards.values():
            paths.write(path, bytes(10_000))
        before = control()
        publishing.publish({publishing.EXAMPLES: shards}, "gs://b/moved", staging, overwrite=False)
    used = control() - before
    assert len(tf.io.gfile.glob("gs://b/moved/transformed_examples/Split-train/*")) == 100
    assert used["up"] + used["down"] < 1000
    assert 100 <= used["rewrites"] < 105
    assert used["requests"] < 500


def test_an_overwrite_that_is_interrupted_or_locked_out_keeps_the_earlier_output(monkeypatch):
    out, move, moved = "gs://b/replaced", paths.move, []
    run(spec_of(), examples("gs://b/first", "old"), out, SCHEMA)
    files, second = sorted(moving.files_under(out)), examples("gs://b/second", "new")

    def interrupted(source, target):
        if target == f"{out}/transform_graph/transform_fn/saved_model.pb" and not moved:
            moved.append(source)
            raise KeyboardInterrupt
        move(source, target)

    monkeypatch.setattr(paths, "move", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(spec_of(), second, out, SCHEMA, overwrite=True)
    assert (sorted(moving.files_under(out)), column(out, "x")) == (files, [[b"old"]])
    paths.write(f"{out}/remap-lock-other", "")
    with pytest.raises(RemapError, match="Another run is writing"):
        run(spec_of(), second, out, SCHEMA, overwrite=True)
    moving.remove(f"{out}/remap-lock-other")
    run(spec_of(), second, out, SCHEMA, overwrite=True)
    assert (sorted(moving.files_under(out)), column(out, "x")) == (files, [[b"new"]])
