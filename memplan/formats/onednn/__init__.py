"""Reads the JSON that oneDNN Graph dumps and benchdnn takes."""

from memplan.formats.onednn.model import read_onednn

__all__ = ["read_onednn"]
