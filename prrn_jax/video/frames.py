"""A video's frames as ordinary pictures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from prrn_jax.media import pixels as px
from prrn_jax.video import reading
from prrn_jax.video.choices import Choices
from prrn_jax.video.colour import Colour


def read_frames(path: Path) -> Iterator[np.ndarray]:
    """As upright 8-bit RGB."""
    with reading.blamed_on(f"Can't read {path}"), reading.opened(path) as container:
        for frame, _, _ in reading.decode(container, reading.Span.of(container, Choices())):
            if frame is not None:
                planar = frame.reformat(format="yuv444p10le" if frame.format.components[0].bits > 8 else "yuv444p")
                yield px.to_rgb8(Colour.of(planar, (np.s_[:],)).pictures(planar)[0])
