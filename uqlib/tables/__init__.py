"""A file becomes a frame, and a frame becomes standardised inputs."""

from .encoder import Encoder, as_table, as_target
from .reading import read_table

__all__ = ["Encoder", "as_table", "as_target", "read_table"]
