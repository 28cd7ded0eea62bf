"""The entry point of every executable."""

import os
import signal
import sys

from magic_moments_ros.errors import DeviceError, InputError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main(executable: str) -> int:
    # Importing and compiling take seconds, during which there is nothing to lose.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))
    try:
        if executable == "rviz":
            from magic_moments_ros.nodes import rviz

            return rviz.run()
        from magic_moments_ros.nodes.process import run

        return run(executable)
    except (InputError, DeviceError) as error:
        print(f"{executable}: error: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        advice = "source the colcon workspace, or `make setup` and `source .venv/bin/activate`"
        print(f"{executable}: error: {error}: {advice}", file=sys.stderr)
    return 1
