from tfx_remap.cli import launch

launch()
