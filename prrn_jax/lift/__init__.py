"""Lifting real rain from video: a streak is in one frame only, so its neighbours show what lay behind it."""
