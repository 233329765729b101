"""Beam: read, count, apply, write. Knows nothing of TFX."""

# Loading apache_beam before this can crash the interpreter at exit.
import tensorflow_transform.beam  # noqa: F401
