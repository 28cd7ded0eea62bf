"""Make a virtual environment, unless this Python is one that the pinned libraries lack."""

import sys
import venv
from pathlib import Path

OLDEST = "3.10"
NEWEST = (Path(__file__).parents[1] / ".python-version").read_text().strip()


def main() -> None:
    oldest, newest = (tuple(map(int, version.split("."))) for version in (OLDEST, NEWEST))
    if not oldest <= sys.version_info[:2] <= newest:
        sys.exit(
            f"The libraries have builds for Python {OLDEST} to {NEWEST}, and this is "
            f"{sys.version.split()[0]}: install python{NEWEST}, or run make with PYTHON=another"
        )
    venv.main(sys.argv[1:])


if __name__ == "__main__":
    main()
