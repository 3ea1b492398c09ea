"""Image, depth and video files to arrays and back; listing, pairing and hashing them."""
