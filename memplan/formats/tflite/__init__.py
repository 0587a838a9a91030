"""TFLite Micro models: read as graphs, and written back with an offline plan."""

from memplan.formats.tflite.model import check_tflite_output, read_tflite, write_tflite

__all__ = ["check_tflite_output", "read_tflite", "write_tflite"]
