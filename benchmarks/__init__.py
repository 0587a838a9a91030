"""Speed and memory, measured beside peers. Run each module with `python -m benchmarks.NAME`."""
