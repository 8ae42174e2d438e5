"""Maps of the textures in large pictures.

`mapping.texture_map` opens the pictures (`masked_slides`), fits a model if none is given (`textures`), and labels them
a tile at a time (`streaming`, `tile_jobs`) into a `checkpoint`. It then writes each one's files (`export`, `rasters`)
beside those of `earlier_runs`, and returns the `maps`.
"""
