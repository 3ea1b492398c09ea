"""Using trained weights: the weights file, tiling, deraining and export."""
