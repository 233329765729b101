"""Runs tensorflow-transform's own Beam tests, from the installed package, with Remap as the engine.

Usage: python tests/tft_suite.py [--every N] [--processes N] [-k TEXT]

Each test's function and rows go through `tfx_remap.run`, and its own expected rows, schema and
vocabulary files judge the result. Tests that expect an exception, or feed no plain rows, are left out.
"""

import argparse
import concurrent.futures
import functools
import inspect
import multiprocessing
import os
import re
import sys
import tempfile
import unittest
import unittest.mock
from pathlib import Path

import tensorflow_transform as tft
from absl import flags
from helpers import records, write_examples
from tensorflow_transform.beam import bucketize_integration_test, impl_test, tft_unit, vocabulary_integration_test

import tfx_remap

CLASSES = (
    impl_test.BeamImplTest,
    vocabulary_integration_test.VocabularyIntegrationTest,
    bucketize_integration_test.BucketizeIntegrationTest,
)
LEFT_OUT = (
    ".*CompositeInputssparse_elementwise.*",  # fails in tft itself, by the order of tests
    "testScaleToZScoreSparse[68]",  # fails in tft itself, by the size of a batch
    "testPTransformAnalyzer",  # looks at tft's temporary folder
    "testRawFeedDictInput",  # changes the number of rows
)


def through_remap(
    self,
    input_data,
    input_metadata,
    preprocessing_fn,
    expected_data=None,
    expected_metadata=None,
    expected_vocab_file_contents=None,
    test_data=None,
    *_,
    **__,
):
    splits = _encoded({"train": input_data, **({} if test_data is None else {"eval": test_data})}, input_metadata)
    self.ran_through_remap = True
    with tempfile.TemporaryDirectory() as temp:
        examples, output = write_examples(Path(temp, "in"), **splits), Path(temp, "out")
        tfx_remap.run(None, examples, output, schema=input_metadata.schema, preprocessing_fn=preprocessing_fn)
        graph = tft.TFTransformOutput(str(output / "transform_graph"))
        schema = graph.transformed_metadata.schema
        if expected_data is not None:
            shapes = {f.name: [d.size for d in f.shape.dim] if f.HasField("shape") else [-1] for f in schema.feature}
            stored = records(output / "transformed_examples", list(splits)[-1])
            rows = [tft_unit._format_example_as_numpy_dict(record, shapes) for record in stored]
            self.assertDataCloseOrEqual(expected_data, rows)
        if expected_metadata:
            for part in (schema, *schema.feature):
                part.ClearField("annotation")
            self.assertEqual(expected_metadata.schema, schema)
        for name, contents in (expected_vocab_file_contents or {}).items():
            self.AssertVocabularyContents(graph.vocabulary_file_by_name(name), contents)


def _encoded(splits, metadata):
    if not (isinstance(splits["train"], list) and splits["train"] and hasattr(metadata, "schema")):
        raise unittest.SkipTest("no plain rows")
    try:
        coder = tft.coders.ExampleProtoCoder(metadata.schema)
        return {split: [coder.encode(row) for row in rows] for split, rows in splits.items()}
    except Exception:
        raise unittest.SkipTest("rows that tf.Example cannot hold") from None


@functools.cache
def all_tests():
    """By name."""
    found = {}
    for test_class in CLASSES:
        for name in unittest.defaultTestLoader.getTestCaseNames(test_class):
            source = inspect.getsource(inspect.unwrap(getattr(test_class, name)))
            if "assertRaises" not in source and not re.fullmatch("|".join(LEFT_OUT), name):
                found[f"{test_class.__name__}.{name}"] = test_class(name)
    return found


def outcome(name):
    """Whether the test reached Remap, and the traceback if it failed there."""
    if not flags.FLAGS.is_parsed():
        flags.FLAGS(["suite"])
    test = all_tests()[name]
    with unittest.mock.patch.object(tft_unit.TransformTestCase, "assertAnalyzeAndTransformResults", through_remap):
        result = test.run(unittest.TestResult())
    ran = getattr(test, "ran_through_remap", False)
    return ran, next((traceback for _, traceback in result.errors + result.failures if ran), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--every", type=int, default=1, help="only every N-th test")
    parser.add_argument("--processes", type=int, default=min(os.cpu_count(), 4))
    parser.add_argument("-k", default="", help="only tests whose name matches this")
    options = parser.parse_args()
    names = [name for name in all_tests() if re.search(options.k, name)][:: options.every]
    passed = failed = 0
    with concurrent.futures.ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        for name, (ran, traceback) in zip(names, pool.map(outcome, names), strict=True):
            if traceback:
                print("FAIL", name, "|", " ".join(traceback.strip().splitlines()[-3:])[:400], flush=True)
            failed += bool(traceback)
            passed += ran and not traceback
    print(f"tft's own tests through Remap: {passed} passed, {failed} failed")
    return int(bool(failed) or not passed)


if __name__ == "__main__":
    sys.exit(main())
