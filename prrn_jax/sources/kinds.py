"""The kinds of source by name. A line here gives the config `data.<name>_dir` and `data.<name>_share`."""

from collections.abc import Callable

from prrn_jax.sources.glass import open_drop_pairs, open_glass
from prrn_jax.sources.lifted import open_clips
from prrn_jax.sources.own_pairs import open_own_pairs
from prrn_jax.sources.rendered import open_clean_photos
from prrn_jax.sources.sequences import open_sequences
from prrn_jax.sources.source import Catalogue, Supply
from prrn_jax.sources.stored import open_rainy_photos
from prrn_jax.sources.thumbnails import open_thumbnails

KINDS: dict[str, Callable[[str, Catalogue], list[Supply]]] = {
    "clean": open_clean_photos,
    "pairs": open_own_pairs,
    "clips": open_clips,
    "glass": open_glass,
    "drop_pairs": open_drop_pairs,
    "rainy": open_rainy_photos,
    "sequences": open_sequences,
    "thumbnails": open_thumbnails,
}
