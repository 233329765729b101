from tfx_remap.cli import main

main(prog_name="tfx-remap")
