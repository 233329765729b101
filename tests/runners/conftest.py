"""These tests need the job servers that `make test-runners` fetches into the folder JOB_SERVERS."""

import os

collect_ignore_glob = [] if "JOB_SERVERS" in os.environ else ["test_*.py"]
