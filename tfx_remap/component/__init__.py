"""The TFX component: a thin layer over the engine."""

import tfx_remap.engine  # noqa: F401  (it must load before TFX loads Beam)
