"""Reads and writes the bytes of a .tflite file."""
