"""Maps of the textures in large pictures.

`mapping.texture_map` opens the pictures (`masked_slides`, `staining`), fits a model if none is given (`texture_fitting`,
`textures`), and labels them a tile at a time (`streaming`, `tile_jobs`, `tile_labels`) into a `checkpoint`. It then
writes each one's files (`export`, `rasters`, `outlines`) under the user's names (`naming`), beside those of
`earlier_runs`. It returns the `maps`, with `overviews` and `examples` for the report, and `notes`.
"""
