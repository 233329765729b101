"""Beam: read, count, apply, write. Knows nothing of TFX."""
