"""``python -m uqlib.datasets`` downloads every table and image archive ahead of use."""

import sys

from .files import IMAGE_SOURCES, PACKED_SOURCES, SOURCES, MissingDataError, fetch

if __name__ == "__main__":
    try:
        for name in SOURCES | IMAGE_SOURCES | PACKED_SOURCES:
            print(fetch(name))
    except MissingDataError as error:
        sys.exit(str(error))
