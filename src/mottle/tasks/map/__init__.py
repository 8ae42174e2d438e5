"""Maps of the regions in large pictures.

`mapping.texture_map` checks its `map_options`, and opens the pictures (`masked_slides`, `staining`). Unless a model is
given, it fits one of the `region_models`, to a sample (`texture_fitting`) or to marks (`teaching`), after `calibration`.
It labels the pictures a tile at a time (`streaming`, `tile_jobs`, `labellers`) into a `checkpoint`, and writes each one's
files (`export`, `rasters`, `outlines`) under the user's names (`naming`), beside those of `earlier_runs`. It returns the
`maps`, with `notes`, and with `overviews`, `examples` and `suggestions` for the report.
"""
