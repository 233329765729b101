"""These tests run only under tools/with-fake-gcs, where tests/test_gcs.py starts them."""

import os

collect_ignore_glob = [] if "FAKE_GCS" in os.environ else ["test_*.py"]
