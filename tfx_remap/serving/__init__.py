"""Training and serving on a saved graph. Needs no TFX."""
