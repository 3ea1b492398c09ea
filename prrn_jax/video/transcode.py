"""Passing a video's frames through a function, and keeping everything else."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from prrn_jax import progress
from prrn_jax.media import pixels as px
from prrn_jax.media.masks import Mask
from prrn_jax.media.writing import atomic
from prrn_jax.threads import alongside, map_ahead, read_ahead
from prrn_jax.video import reading
from prrn_jax.video.choices import CONTAINERS, Choices
from prrn_jax.video.colour import Colour
from prrn_jax.video.encoder import Encoder
from prrn_jax.video.reading import Span, Timed
from prrn_jax.video.tracks import Copied, add_track, label_like, lasting_tags

log = logging.getLogger(__name__)
Pictures = Iterator[np.ndarray]
Shown = Callable[[np.ndarray, np.ndarray], np.ndarray]
# MP4 and MOV have places for these tags. Any other needs QuickTime's keys, which leave no room for a cover.
_ITUNES_TAGS = {"title", "artist", "album", "comment", "date", "genre", "copyright", "description", "creation_time",
                "location", "location-eng"}  # fmt: skip


def _muxer_options(source: Any, container: str) -> dict[str, str]:
    if container not in ("mp4", "mov"):
        return {}
    has_cover = any(map(reading.is_cover, source.streams))
    other_tags = {key.lower() for key in lasting_tags(source)} - _ITUNES_TAGS
    return {"movflags": "use_metadata_tags"} if other_tags and not has_cover else {}


def _chapters(source: Any, span: Span) -> list[Any]:
    """Those within the span, on the output's clock."""
    kept = []
    for chapter in source.chapters():
        tick = chapter["time_base"]
        start, end = max(chapter["start"] * tick, span.origin), min(chapter["end"] * tick, span.end)
        if start <= end:
            kept.append(
                chapter | {"start": round((start - span.origin) / tick), "end": round((end - span.origin) / tick)}
            )
    return kept


def _is_written_anew(stream: Any, source: Any) -> bool:
    """The muxer makes the tracks of chapters and timecodes itself."""
    return stream.type == "data" and (
        "timecode" in stream.metadata or (stream.name == "bin_data" and stream.frames == len(source.chapters()))
    )


def _name_what_is_missing(written: Path, source: Any, span: Span, note: Callable[[str], None]) -> None:
    """A muxer drops what it has no place for without a word."""
    with reading.opened(written) as result:
        kept = {key.lower() for key in result.metadata}
        if lost := [key for key in lasting_tags(source) if key.lower() not in kept]:
            note(f"the tags {', '.join(lost)} can't go along")
        if _chapters(source, span) and not result.chapters():
            note("its chapters can't go along")
        covers = [sum(map(reading.is_cover, file.streams)) for file in (source, result)]
        if covers[1] < covers[0]:
            note("its cover can't go along")


class _Copy:
    """One video on its way from an open input to an open output."""

    def __init__(
        self,
        source: Any,
        output: Any,
        suffix: str,
        survey: reading.Survey,
        choices: Choices,
        shown: Shown | None,
        note: Callable[[str], None],
    ) -> None:
        self._span, self._shown, self._video = Span.of(source, choices), shown, reading.main_stream(source)
        decoded = reading.decode(source, self._span)
        head = next(decoded)
        if head.frame is None:
            raise ValueError("none of its frames can be decoded")
        self._decoded = itertools.chain([head], decoded)
        self._last_packets: list[Any] = []
        self._tracks: dict[int, Copied | None] = {}
        for stream in source.streams:
            if stream.index == self._video.index:
                self._encoder = Encoder(output, suffix, stream, head.frame, self._size(head.frame), choices, note)
                label_like(stream, self._encoder.stream)
            elif not _is_written_anew(stream, source):
                self._tracks[stream.index] = add_track(
                    output, stream, survey.first_packets[stream.index], self._span, note
                )
        output.metadata.update(lasting_tags(source))
        output.set_chapters(_chapters(source, self._span))
        self._colour = Colour.of(self._encoder.converted(head.frame), self._encoder.fields)
        self._masks: list[np.ndarray] = []

    def keep_to(self, mask: Mask) -> None:
        """Change only what the mask allows."""
        turned, size = self._colour.orientation, (self._video.height, self._video.width)
        mask.require_shape(px.upright(np.empty((*size, 0)), turned).shape)
        self._masks = [px.upright(px.as_stored(mask.shares, turned)[rows], turned) for rows in self._colour.fields]

    def _size(self, frame: Any) -> tuple[int, int]:
        """The output's width and height."""
        turned = reading.orientation(frame)
        blank = px.upright(np.zeros((frame.height, frame.width, 3), np.uint8), turned)
        return px.as_stored(self._shown(blank, blank) if self._shown else blank, turned).shape[1::-1]

    def _read(self) -> Iterator[tuple[Timed, list[np.ndarray]]]:
        for timed in self._decoded:
            if timed.frame is None:
                self._last_packets = timed.packets
            else:
                timed = timed._replace(frame=self._encoder.converted(timed.frame))
                yield timed, self._colour.pictures(timed.frame)

    def _pass_on(self, packets: list[Any]) -> None:
        for packet in packets:
            if track := self._tracks.get(packet.stream.index):
                track.add(packet)

    def _write(self, job: tuple[Timed, list[np.ndarray], Sequence[np.ndarray]]) -> None:
        (frame, time, packets), before, after = job
        if self._masks:
            after = list(map(px.blended, before, after, self._masks))
        duration = frame.duration * self._video.time_base if frame.duration else 1 / reading.frame_rate(self._video)
        if self._shown:
            frame = frame.reformat(self._encoder.stream.width, self._encoder.stream.height)
            frame.make_writable()
            self._colour.fill(frame, list(map(self._shown, before, after)))
        else:
            frame.make_writable()
            self._colour.apply_change(frame, before, after)
        self._encoder.add(frame, time - self._span.origin, Fraction(duration))
        self._pass_on(packets)

    def run(self, process: Callable[[Pictures], Pictures], advance: Callable[[], None]) -> None:
        """Decoding, `process` and encoding each have a thread."""
        with closing(read_ahead(self._read())) as read:

            def on_frames(items: Iterator[tuple[Timed, list[np.ndarray]]]) -> Iterator[tuple[np.ndarray, ...]]:
                results = process(picture for _, pictures in items for picture in pictures)
                return zip(*[results] * len(self._colour.fields), strict=True)

            jobs = ((*item, after) for item, after in alongside(on_frames, read))
            with closing(map_ahead(self._write, jobs, threads=1)) as written:
                for _ in written:
                    advance()
        self._encoder.flush()
        self._pass_on(self._last_packets)
        for track in filter(None, self._tracks.values()):
            track.flush()


def transcode(
    path: Path,
    target: Path,
    process: Callable[[Pictures], Pictures],
    *,
    choices: Choices = Choices(),  # noqa: B008
    shown: Shown | None = None,
    mask: Mask | None = None,
    overwrite: bool = False,
) -> None:
    """Write the video with its upright RGB pictures changed by `process`. The fields of interlaced video are pictures.

    With `shown`, the output has what that makes of each picture before and after.
    """
    notes: dict[str, None] = {}
    suffix = target.suffix.lower()
    with reading.blamed_on(f"Can't derain {path}"):
        with reading.opened(path) as source:
            survey = reading.survey(source, Span.of(source, choices))
        with reading.opened(path) as source, atomic(target, overwrite=overwrite, like=[path]) as partial:
            options = {
                "container_options": _muxer_options(source, CONTAINERS[suffix]),
                "metadata_errors": "surrogateescape",
            }
            with av.open(str(partial.absolute()), "w", CONTAINERS[suffix], **options) as output:  # type: ignore[call-overload]
                copy = _Copy(source, output, suffix, survey, choices, shown, notes.setdefault)
                if mask:
                    copy.keep_to(mask)
                with progress.bar(path.name, survey.frames) as advance:
                    copy.run(process, advance)
            _name_what_is_missing(partial, source, Span.of(source, choices), notes.setdefault)
    for text in notes:
        log.warning("%s: %s.", path, text)
