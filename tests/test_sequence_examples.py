"""tf.SequenceExample, from files to the stored rows and the served graph."""

import random
from pathlib import Path

import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
import tf_keras
import tfx
from apache_beam import Create, Pipeline
from apache_beam.io import WriteToTFRecord
from google.protobuf import text_format
from helpers import INTS, KINDS, plain, records, rows_in, schema_of, serialize, snippets, stored, write_examples
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx.components.testdata.module_file import transform_sequence_module
from tfx_bsl.public import tfxio

from tfx_remap import RemapError, Spec, apply, load, run, verify
from tfx_remap.compat import LOCAL_RUNNER
from tfx_remap.formats import examples, raw_records
from tfx_remap.graph.raw_schema import RawSchema

TESTDATA = Path(tfx.__path__[0]) / "components/testdata"


def sequence(context, **lists):
    record = tf.train.SequenceExample.FromString(serialize(context))
    for name, steps in lists.items():
        features = record.feature_lists.feature_list[name].feature
        for step in steps:
            feature = features.add()
            for value in step if isinstance(step, list) else [step]:
                getattr(feature, KINDS[type(value)]).value.append(value)
    return record.SerializeToString()


def sequence_schema(children, more=""):
    text = f"feature {{name: '##SEQUENCE##' type: STRUCT struct_domain {{ {children} }} }} {more}"
    return text_format.Parse(text, schema_pb2.Schema())


SESSIONS = [
    sequence(
        {"user": "ann"},
        item=[b"hat", b"ad", b"cap", b"hat"],
        place=[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]],
        seconds=[5, 6, 7, 8],
        tags=[[b"a", b"b"], [], [b"c"]],
    ),
    sequence({"user": "bob"}, item=[b"ad"], place=[[9.0, 9.0]], seconds=[1]),
    serialize({"user": "cy"}),
]


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions")
    (spec,) = (text for text in snippets("docs/running.md", "yaml") if "place" in text)
    run(Spec.from_text(spec), write_examples(folder / "in", train=SESSIONS), folder / "out")
    return folder


def test_feature_lists_are_lists_and_groups_that_stay_aligned(sessions):
    rows = stored(sessions / "out")
    assert [(row["item"], row["place"], row["seconds"]) for row in rows] == [
        ([0, 1, 0], [1, 2, 5, 6, 7, 8], [5, 6, 7, 8]),
        ([], [], [1]),
        ([], [], []),
    ]
    assert (rows[0]["tags$ragged_values"], rows[0]["tags$row_lengths_1"]) == ([b"a", b"b", b"c"], [2, 0, 1])


def test_plain_tft_serves_the_records(sessions):
    output = tft.TFTransformOutput(str(sessions / "out/transform_graph"))
    features = output.raw_feature_spec()
    context, lists, _ = tf.io.parse_sequence_example(SESSIONS, {"user": features.pop("user")}, features)
    served = output.transform_raw_features({**context, **lists})
    assert plain(served["place"]) == [[1, 2, 5, 6, 7, 8], [], []]
    assert plain(served["tags"]) == [[[b"a", b"b"], [], [b"c"]], [], []]
    assert verify(sessions / "out", sessions / "in")


def test_dataset_restores_groups_and_steps(sessions):
    (batch,) = load(sessions / "out").dataset(sessions / "out/transformed_examples/Split-train")
    assert plain(batch["place"])[0] == [[1, 2], [5, 6], [7, 8]]
    assert plain(batch["tags"])[0] == [[b"a", b"b"], [], [b"c"]]


def test_apply_sets_aside_the_steps_that_do_not_fit(sessions, tmp_path):
    bad = [
        sequence({"user": "two"}, item=[[b"hat", b"cap"]], place=[[1.0, 2.0]]),
        sequence({"user": "none"}, item=[[]], place=[[1.0, 2.0]]),
        sequence({"user": "odd"}, item=[b"hat", b"cap"], place=[[1.0, 2.0, 3.0], [4.0]]),
        sequence({"user": "type"}, item=[b"hat", 7], place=[[1.0, 2.0]] * 2),
    ]
    data = write_examples(tmp_path / "in", train=[*bad, *SESSIONS * 200])
    report = apply(sessions / "out", data, tmp_path / "out")
    assert stored(tmp_path / "out") == stored(sessions / "out") * 200
    assert records(tmp_path / "out/rejected_examples") == bad
    assert report["splits"]["train"]["rows_rejected"] == 4


def test_no_record_loses_its_lists_to_a_schema_without_any(tmp_path):
    rows = [
        *({"x": i} for i in range(50)),
        sequence({"x": 1}, frames=[2]),
        sequence({}, frames=[3]),
        sequence({"x": 1}, frames=[]),
    ]
    data = write_examples(tmp_path / "in", train=rows)
    with pytest.raises(RemapError, match=r"(?s)record 51.*'frames'.*tf\.SequenceExample"):
        run({"features": {"x": {}}}, data, tmp_path / "out", schema_of(x=INTS))
    run({"features": {"x": {}}}, data, tmp_path / "inferred")
    assert [row["frames"] for row in stored(tmp_path / "inferred")] == [[]] * 50 + [[2], [3], []]


def test_a_schema_from_schema_gen_needs_no_representations(tmp_path):
    schema = text_format.Parse(snippets("docs/running.md", "textproto")[0], schema_pb2.Schema())
    spec = Spec.from_text(
        "features: {item: {steps: [vocabulary]}, place: {steps: [pad: {length: 1, value: 0, truncate: true}]}}"
    )
    run(spec, write_examples(tmp_path / "in", train=SESSIONS), tmp_path / "out", schema)
    assert [row["place"] for row in stored(tmp_path / "out")] == [[1, 2], [9, 9], [0, 0]]
    assert load(tmp_path / "out").vocabulary("item") == ["hat", "ad", "cap", None]


def test_a_function_gives_what_it_gives_under_transform(tmp_path):
    function, schema = transform_sequence_module.preprocessing_fn, TESTDATA / "schema_gen_sequence"
    run(None, TESTDATA / "tfrecord_sequence", tmp_path / "out", schema, preprocessing_fn=function)

    source = tfxio.TFSequenceExampleBeamRecord("tfrecord", ["test"], RawSchema.given(schema).proto)
    with Pipeline(LOCAL_RUNNER) as pipeline, tft_beam.Context(str(tmp_path / "tft")):
        batches = pipeline | Create(records(TESTDATA / "tfrecord_sequence")) | source.BeamSource()
        transformed, _ = (batches, source.TensorAdapterConfig()) | tft_beam.AnalyzeAndTransformDataset(
            function, output_record_batches=True
        )
        _ = (
            transformed
            | tft_beam.EncodeTransformedDataset()
            | WriteToTFRecord(str(tmp_path / "theirs/Split-train/a"), file_name_suffix=".gz")
        )
    ours, theirs = stored(tmp_path / "out"), rows_in(tmp_path / "theirs")
    assert len(ours) > 1
    assert ours == [{name: pytest.approx(values, abs=1e-5) for name, values in row.items()} for row in theirs]


@pytest.mark.parametrize("seed", range(10))
def test_decoding_and_requests_agree_with_tensorflow(seed):
    rng = random.Random(seed)
    makers = {
        "INT": lambda: rng.getrandbits(40) - 99,
        "FLOAT": lambda: rng.randrange(99) / 4,
        "BYTES": lambda: rng.randbytes(3),
    }
    rows = [
        {
            kind: [[make() for _ in range(rng.randrange(4))] for _ in range(rng.randrange(4))]
            for kind, make in makers.items()
        }
        for _ in range(20)
    ]
    schema = RawSchema(sequence_schema(" ".join(f"feature {{name: '{kind}' type: {kind}}}" for kind in makers)))
    written = [sequence({}, **row) for row in rows]
    found, faults = examples.decode(tf.constant(written), schema.column_types(schema.columns(schema.features)))
    parsed = schema.parse(tf.constant(raw_records.serialize(found)))
    assert not faults
    for kind in makers:
        assert plain(parsed[f"##SEQUENCE##.{kind}"]) == [row[kind] for row in rows]


def test_an_export_takes_the_records(sessions, tmp_path):
    seconds = tf_keras.Input([None], name="seconds", dtype=tf.float32, ragged=True)
    model = tf_keras.Model(seconds, tf.reduce_sum(seconds, axis=1)[:, None] * [1.0, 0.5])
    load(sessions / "out").export(model, tmp_path / "model")
    exported = tf.saved_model.load(str(tmp_path / "model"))
    scores = exported.signatures["serving_default"](examples=tf.constant(SESSIONS))["scores"]
    assert plain(scores) == [[26, 13], [1, 0.5], [0, 0]]
    assert verify(tmp_path / "model", sessions / "in", sessions / "out")


def test_python_requests_give_what_was_stored(sessions):
    row = {"item": ["hat", "ad", "cap"], "place": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], "seconds": [5, 6, 7]}
    served = load(sessions / "out").transform({name: [steps] for name, steps in row.items()}, batched=True)
    assert (plain(served["item"]), plain(served["place"])) == ([[0, 1]], [[[1, 2], [5, 6]]])
