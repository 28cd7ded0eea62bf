"""Running an executable's nodes, each in its own thread, until a signal or a node ends it."""

import logging
import re
import signal
import sys
import threading
import time
import traceback

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from magic_moments_ros.errors import InputError
from magic_moments_ros.nodes.base import BaseNode
from magic_moments_ros.nodes.main import STOP_SIGNALS
from magic_moments_ros.nodes.transport import use_large_segment

# A thread that wants the GIL waits this long for it, each time a kernel or a tensor op returns.
_SWITCH_INTERVAL = 0.0005  # s


class _RosLog(logging.Handler):
    """Sends the library's log records to ROS."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._logger = rclpy.logging.get_logger(name)

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line of code that logs.
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def _create_nodes(executable: str) -> list[BaseNode]:
    import cv2
    import torch

    # Their operations here are small, and the cores are the kernels'.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    if executable == "player":
        from magic_moments_ros.nodes.player_node import PlayerNode

        return [PlayerNode()]
    if executable == "simulator":
        from magic_moments_ros.nodes.simulator_node import SimulatorNode

        return [SimulatorNode()]

    from magic_moments_ros.nodes.mapper_node import MapperNode
    from magic_moments_ros.nodes.planner_node import PlannerNode
    from magic_moments_ros.nodes.uncertainty_node import UncertaintyNode

    if executable == "active_mapping":
        mapper = MapperNode()
        return [mapper, UncertaintyNode(mapper), PlannerNode(mapper)]
    return [
        {"mapper": MapperNode, "uncertainty": UncertaintyNode, "planner": PlannerNode}[executable]()
    ]


def _spin(node: BaseNode, stopping: threading.Event) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not stopping.is_set() or node.unanswered:
        try:
            executor.spin_once(timeout_sec=0.2)
        except Exception:
            node.get_logger().error(traceback.format_exc(), throttle_duration_sec=5)
    executor.shutdown()


def _start_rclpy() -> None:
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        reason = re.sub(r", at \S+:\d+", "", str(error)).strip()
        if "Sequence should be of same type" in reason:
            reason += ". ROS wants one type in a list: write [0.3, 0.0, 1.0] for [0.3, 0, 1]"
        raise InputError(reason) from error


def run(executable: str) -> int:
    sys.setswitchinterval(_SWITCH_INTERVAL)
    use_large_segment()
    _start_rclpy()
    log = logging.getLogger("magic_moments_ros")
    log.addHandler(_RosLog(executable))
    log.setLevel(logging.INFO)

    # Every node compiles its kernels as it is made, and only then does any offer a service.
    nodes = _create_nodes(executable)
    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    stopping = threading.Event()
    for node in reversed(nodes):
        node.start()
    threads = [threading.Thread(target=_spin, args=(n, stopping), daemon=True) for n in nodes]
    for thread in threads:
        thread.start()
    log.info("Ready")

    while not signals and all(node.exit_code is None for node in nodes):
        time.sleep(0.1)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the last save short
    stopping.set()
    for thread in threads:
        thread.join()
    for node in nodes:
        node.stop()
    for node in nodes:
        node.destroy_node()
    rclpy.shutdown()
    return max(node.exit_code or 0 for node in nodes)
