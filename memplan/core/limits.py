"""The largest input that memplan accepts. Within these, int64 arithmetic cannot overflow."""

MAX_ITEMS = 2_000_000  # buffers, tensors or steps
MAX_REFERENCES = 32_000_000  # tensor references, pieces or trace events
MAX_BANKS = 64
MAX_SIZE = 2**50  # also a capacity or a pin
MAX_TOTAL_SIZE = 2**61
MAX_ALIGNMENT = 2**30
MAX_WEIGHT = 2**30  # also a cost
MAX_ACCESSES = 2**50  # traffic is counted in Python's own integers where int64 would overflow
MAX_TIME = 2**62
MAX_ID_LENGTH = 1024
MAX_JSON_DEPTH = 64
MAX_TEXT_BYTES = 2**30
MAX_WORKERS = 1024
