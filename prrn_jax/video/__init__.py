"""Clips, their aligned frames, and video files. `choices`, `clips` and `neighbours` need no PyAV."""
