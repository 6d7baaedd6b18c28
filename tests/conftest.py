import functools
import gc
import os

import pytest

from uqlib import datasets

# By default Python spends a twentieth of these tests looking for garbage in PyTorch's modules.
gc.set_threshold(50_000)


@pytest.fixture
def needs_data():
    """Call a loader, and skip the test if its file cannot be had, except under CI."""

    def call(loader, *arguments, **options):
        try:
            return loader(*arguments, **options)
        except datasets.MissingDataError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))

    return call


@pytest.fixture
def table(needs_data):
    return functools.partial(needs_data, datasets.load)
