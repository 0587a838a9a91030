"""Reads and writes memplan's own files: CSV, and problems, traces, graphs and plans in JSON."""
