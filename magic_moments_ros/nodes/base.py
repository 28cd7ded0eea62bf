"""What the nodes share: parameters from settings, services that cannot crash, and diagnostics."""

import array
import importlib
import json
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from functools import cache
from typing import Any

import numpy as np
import psutil
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future

from magic_moments_ros.errors import DeviceError, InputError
from magic_moments_ros.io.message_writer import MessageWriter
from magic_moments_ros.nodes.faults import Faults
from magic_moments_ros.settings.schema import Description, Group, Settings, describe

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
Health = tuple[bytes, str, dict[str, Any]]  # level, summary and figures


@cache
def message_type(name: str) -> Any:
    module, _, kind = name.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), kind)


def as_sequence(values: np.ndarray) -> array.array:
    """Anything else is checked element by element, which is over 100 times slower."""
    sequence = array.array(values.dtype.char)
    sequence.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return sequence


MESSAGES = MessageWriter(message_type, as_sequence)


def _descriptor(setting: Description) -> ParameterDescriptor:
    # Dynamic typing lets a file say 5000 for 5000.0; the settings check the type.
    descriptor = ParameterDescriptor(
        description=setting.meaning,
        additional_constraints="" if setting.limits else setting.range,
        read_only=not setting.live,
        dynamic_typing=True,
    )
    if setting.limits and setting.kind is int:
        low, high = setting.limits
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    elif setting.limits:
        low, high = setting.limits
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor


def _value(setting: Description, parameter: Parameter) -> Any:
    """An empty text stands for no vector, since a parameter cannot be None."""
    value = parameter.value
    if setting.length and isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            value = json.loads(value)  # `ros2 param set` sends [0.3, 0, 1] as text
    return value or None if setting.length else value


def _adjust(groups: list[Settings], parameters: list[Parameter]) -> SetParametersResult:
    """Apply all of the changes, or none."""
    given = {parameter.name: parameter for parameter in parameters}
    changes = [
        {
            one.name: _value(one, given[one.name])
            for one in describe(type(group))
            if one.name in given
        }
        for group in groups
    ]
    try:
        for group, values in zip(groups, changes, strict=True):
            if deleted := [name for name in values if given[name].type_ == Parameter.Type.NOT_SET]:
                raise InputError(f"{deleted[0]} cannot be deleted")
            copy(group).adjust(values)
    except InputError as error:
        return SetParametersResult(successful=False, reason=str(error))
    for group, values in zip(groups, changes, strict=True):
        group.adjust(values)
    return SetParametersResult(successful=True)


class BaseNode(Node):
    """The constructor reads settings and compiles; `start` offers topics and services."""

    exit_code: int | None = None
    """Set by a node that is done, to end the process."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.faults = Faults()
        self.chores = ThreadPoolExecutor(1, "chores")
        """For work that no callback may wait for. It is done in order."""
        self.unanswered = 0
        self._groups: list[Settings] = []
        self.add_on_set_parameters_callback(lambda changes: _adjust(self._groups, changes))

    def start(self) -> None:
        diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(1.0, lambda: diagnostics.publish(self._diagnostics()))

    def stop(self) -> None:
        """Called once no callback runs any more."""
        self.chores.shutdown()

    def health(self) -> Health:
        raise NotImplementedError

    def read_settings(self, group: type[Group], live: bool = True) -> Group:
        """Its live settings follow their parameters from now on, unless `live` is false."""
        values = {}
        for setting in describe(group):
            default = "" if setting.default is None else setting.default
            descriptor = _descriptor(setting._replace(live=live and setting.live))
            try:
                parameter = self.declare_parameter(setting.name, default, descriptor)
            except InvalidParameterValueException as error:
                raise InputError(f"{setting.name} must be from {setting.range}") from error
            values[setting.name] = _value(setting, parameter)
        self._groups.append(settings := group(**values))
        return settings

    def every(self, period: float, callback: Callable[[], None]) -> None:
        """On a steady clock: simulated time stops when a bag ends."""
        self.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def now(self) -> int:
        return int(self.get_clock().now().nanoseconds)

    def serve(
        self, kind: Any, name: str, handler: Callable[[Any, Any], str], slow: bool = False
    ) -> None:
        """`handler` fills in the response and returns its message, or raises the reason why not.

        A slow one runs among the chores, while the node's other callbacks go on.
        """

        def callback(request: Any, response: Any) -> Any:
            try:
                response.message = handler(request, response)
            except (InputError, DeviceError) as error:
                return kind.Response(success=False, message=str(error))
            except Exception as error:
                self.get_logger().error(traceback.format_exc())
                return kind.Response(success=False, message=f"{name} failed: {error!r}")
            response.success = True
            return response

        async def as_chore(request: Any, response: Any) -> Any:
            executor, answer = self.executor, Future(executor=self.executor)

            def work() -> None:
                answer.set_result(callback(request, response))
                executor.wake()

            self.unanswered += 1
            self.chores.submit(work)
            try:
                return await answer
            finally:
                self.unanswered -= 1

        # A waiting callback keeps the rest of its group waiting too.
        group = ReentrantCallbackGroup() if slow else None
        self.create_service(kind, name, as_chore if slow else callback, callback_group=group)

    def _diagnostics(self) -> DiagnosticArray:
        level, summary, figures = self.health()
        if faults := self.faults.summary:
            level, summary = ERROR, faults
        figures["memory (MB)"] = psutil.Process().memory_info().rss // 2**20
        status = DiagnosticStatus(
            level=level,
            name=self.get_fully_qualified_name(),
            message=summary,
            hardware_id="magic_moments_ros",
            values=[KeyValue(key=key, value=str(value)) for key, value in figures.items()],
        )
        return DiagnosticArray(header=MESSAGES.header(self.now(), ""), status=[status])
