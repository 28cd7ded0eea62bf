"""What a mapper has given up in order to fit a GPU's memory."""

from typing import NamedTuple

from magic_moments_ros.mapping.splat_map import SplatMap


class Shrinkage(NamedTuple):
    whole: SplatMap  # as it was before, in the host's memory
    gaussians: int  # that are left
    keyframes: int

    def __str__(self) -> str:
        gaussians, keyframes = len(self.whole.gaussians), len(self.whole.keyframes)
        return (
            f"the GPU ran out of memory, so {gaussians} Gaussians were merged into "
            f"{self.gaussians}, and {keyframes - self.keyframes} of {keyframes} keyframes dropped"
        )
