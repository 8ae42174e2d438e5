"""Maps of the textures in large pictures."""
