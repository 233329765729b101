"""The TFX component: a thin layer over the engine."""
