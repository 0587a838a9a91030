"""Reads the JSON that oneDNN Graph dumps and benchdnn takes."""
