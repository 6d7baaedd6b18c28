import os

import pytest

from uqlib import datasets


@pytest.fixture
def table():
    """``datasets.load``, which skips the test if the file cannot be had, except under CI."""

    def load(*arguments, **options):
        try:
            return datasets.load(*arguments, **options)
        except datasets.MissingDataError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))

    return load
