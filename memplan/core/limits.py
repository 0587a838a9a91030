"""The largest input that memplan accepts. Within these, int64 arithmetic cannot overflow."""

from memplan.core.errors import MemplanError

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
MAX_MODEL_BYTES = 2**31  # neither FlatBuffers nor Protocol Buffers can address more
MAX_WORKERS = 1024


def check_buffer_count(count: int, place: str) -> None:
    if count > MAX_ITEMS:
        raise MemplanError("BufferCount", f"{place}: more than {MAX_ITEMS:,} buffers")


def id_fault(name: object) -> str | None:
    """Say why this cannot be an id, or return None if it can."""
    if not isinstance(name, str):
        return "the id must be text"
    if not name:
        return "the id is empty"
    if len(name) > MAX_ID_LENGTH:
        return f"the id is longer than {MAX_ID_LENGTH:,} characters"
    try:
        name.encode()
    except UnicodeEncodeError:
        return "the id is not valid Unicode"
    return None
