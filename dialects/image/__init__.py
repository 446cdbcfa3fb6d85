"""Images: resampling, warping, blocks, boxes and colours. Channels come last."""

from tfc.dialects.image.blocks import batch_to_space, depth_to_space, space_to_batch, space_to_depth
from tfc.dialects.image.boxes import box_overlaps, suppress
from tfc.dialects.image.colours import adjust_contrast, adjust_hue, adjust_saturation, hsv_to_rgb, rgb_to_hsv
from tfc.dialects.image.filters import FILTERS, keys
from tfc.dialects.image.resampling import antialiased, area, cubic, filtered, linear, take
from tfc.dialects.image.sampling import align_regions, convolve_deformed, sample
from tfc.dialects.image.warping import crop_and_resize, project

__all__ = [
    "FILTERS",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "align_regions",
    "antialiased",
    "area",
    "batch_to_space",
    "box_overlaps",
    "convolve_deformed",
    "crop_and_resize",
    "cubic",
    "depth_to_space",
    "filtered",
    "hsv_to_rgb",
    "keys",
    "linear",
    "project",
    "rgb_to_hsv",
    "sample",
    "space_to_batch",
    "space_to_depth",
    "suppress",
    "take",
]
