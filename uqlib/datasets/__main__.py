"""``python -m uqlib.datasets`` downloads every table ahead of use."""

import sys

from .files import SOURCES, MissingDataError, fetch

if __name__ == "__main__":
    try:
        for name in SOURCES:
            print(fetch(name))
    except MissingDataError as error:
        sys.exit(str(error))
