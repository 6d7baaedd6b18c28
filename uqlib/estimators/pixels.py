from ..learners.pixels import predict_pixels  # noqa: F401
