"""A GIF that is written frame by frame. Pillow's `save` would hold every frame in memory."""

from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image, ImageChops

# Browsers slow down a GIF that is any faster.
MOST_FRAMES_PER_SECOND = 50
_SMALL_SIDE, _LONGEST_SIDE = 420, 640


class GifWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._shown: Image.Image | None = None
        self.seconds = 0.0

    @property
    def bytes_written(self) -> int:
        return self._file.tell()

    def add(self, pixels: np.ndarray, seconds: float) -> None:
        """Show `[height, width, 3]` bytes for so long. Only what has changed is stored."""
        picture = Image.fromarray(pixels)
        picture = _resized(picture, self._shown.size if self._shown else _size_for(picture))
        if self._shown is None:
            header, _ = GifImagePlugin.getheader(Image.new("P", picture.size), info={"loop": 0})
            self._file.writelines(header)
            box = (0, 0, *picture.size)
        else:
            box = ImageChops.difference(picture, self._shown).getbbox() or (0, 0, 1, 1)
        # Delays are whole hundredths of a second. Rounding the total keeps the pace.
        hundredths = round(100 * (self.seconds + seconds)) - round(100 * self.seconds)
        # This method is exact up to 256 colours, so patches show no seams.
        patch = picture.crop(box).quantize(method=Image.Quantize.MEDIANCUT)
        self._file.writelines(
            GifImagePlugin.getdata(
                patch, box[:2], duration=10 * hundredths, disposal=1, include_color_table=True
            )
        )
        self._shown, self.seconds = picture, self.seconds + seconds

    def finish(self) -> None:
        self._file.write(b";")


def _size_for(picture: Image.Image) -> tuple[int, int]:
    longest = max(picture.size)
    scale = max(_SMALL_SIDE // longest, min(1, _LONGEST_SIDE / longest))
    return max(1, round(picture.width * scale)), max(1, round(picture.height * scale))


def _resized(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    shrinks = size[0] < picture.width
    return picture.resize(size, Image.Resampling.BOX if shrinks else Image.Resampling.NEAREST)
