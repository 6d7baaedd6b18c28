from ..saving.files import FORMAT_VERSION, read, write  # noqa: F401
