"""Runs many solves, on this machine or on a cluster, and keeps their results in a folder."""
