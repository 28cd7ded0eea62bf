"""`python -m benchmarks [NAME ...]`"""

import importlib
import platform
import sys

from magic_moments_ros.core.cpu.simd import LANES
from magic_moments_ros.core.cpu.threads import CORES

MODULES = {
    "endurance": "endurance",  # first, so that its memory is its own
    "live": "live",
    "pauses": "pauses",
    "features": "features",
    "quality": "quality",
    "labels": "quality",
    "selection": "selection",
    "photos": "selection",
    "exploration": "exploration",
    "moments": "moments",
    "variance": "variance",
    **dict.fromkeys(["ct", "ct_speed", "ct_views", "ct_measured", "ct_memory"], "ct"),
}

if unknown := set(sys.argv[1:]) - set(MODULES):
    sys.exit(f"{', '.join(unknown)}: the benchmarks are {', '.join(MODULES)}")
print(f"{CORES} {platform.machine()} cores, {LANES} SIMD lanes")
for name in sys.argv[1:] or MODULES:
    getattr(importlib.import_module(f"benchmarks.{MODULES[name]}"), name)()
