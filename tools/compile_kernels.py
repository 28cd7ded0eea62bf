"""Fill Numba's cache with what the nodes need, so that no test spends its patience on that."""

from magic_moments_ros.core import choose_device
from magic_moments_ros.core.renderer import warm_up_rendering
from magic_moments_ros.mapping.mapper import warm_up_mapping
from magic_moments_ros.planning.planner import warm_up_planning
from magic_moments_ros.planning.scoring import warm_up_scoring

for warm_up in (warm_up_mapping, warm_up_rendering, warm_up_scoring, warm_up_planning):
    warm_up(choose_device("cpu"))
