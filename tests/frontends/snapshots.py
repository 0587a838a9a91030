"""A small allocator that records what PyTorch's would, and knows the right answers."""

import pickle
from itertools import accumulate

MIB = 2**20


def frame(path, line=0, name="forward"):
    return {"filename": path, "line": line, "name": name}


class Allocator:
    """Gives each block a segment, or with `expandable` a run of mapped pages, and caches it."""

    def __init__(self, device=0, *, expandable=False):
        self.device = device
        self.actions = ("map", "unmap") if expandable else ("alloc", "free")
        self.events = []
        self.segments = {}  # address: bytes
        self.blocks = {}  # address: the block that is in use there
        self.live = [0]  # bytes before each event, and after the last
        self.reserved = [0]
        self.top = 0x7F0000000000

    def record(self, action, address, size, stream=0, frames=()):
        event = {"action": action, "addr": address, "size": size, "stream": stream}
        self.events.append(event | {"frames": list(frames)})
        self.live.append(sum(block["size"] for block in self.blocks.values()))
        self.reserved.append(sum(self.segments.values()))

    def alloc(self, size, *frames, stream=0):
        cached = (a for a, room in self.segments.items() if a not in self.blocks and room >= size)
        if (address := next(cached, None)) is None:
            address, room = self.top, size + -size % (2 * MIB)
            self.segments[address], self.top = room, address + room
            self.record(f"segment_{self.actions[0]}", address, room, stream)
        self.blocks[address] = {
            "size": size + -size % 512,
            "requested_size": size,
            "state": "active_allocated",
            "frames": list(frames),
        }
        self.record("alloc", address, size, stream, frames)
        return address

    def request_free(self, address):
        self.blocks[address]["state"] = "active_awaiting_free"
        self.record("free_requested", address, self.blocks[address]["requested_size"])

    def free(self, address):
        if self.blocks[address]["state"] == "active_allocated":
            self.request_free(address)
        self.record("free_completed", address, self.blocks.pop(address)["requested_size"])

    def empty_cache(self):
        for address in self.segments.keys() - self.blocks.keys():
            self.record(f"segment_{self.actions[1]}", address, self.segments.pop(address))

    def state(self):
        """The segments, as a snapshot lists them. Mapped pages that touch are one segment."""
        runs = []
        for address, room in self.segments.items():
            used = [self.blocks[address]] if address in self.blocks else []
            rest = room - sum(block["size"] for block in used)
            blocks = used + [{"size": rest, "requested_size": 0, "state": "inactive"}] * (rest > 0)
            if "map" in self.actions and runs and runs[-1][1] == address:
                runs[-1] = (runs[-1][0], address + room, runs[-1][2] + blocks)
            else:
                runs.append((address, address + room, blocks))
        return [
            {
                "device": self.device,
                "address": start,
                "total_size": end - start,
                "blocks": [
                    block | {"address": address}
                    for block, address in zip(
                        blocks, accumulate((b["size"] for b in blocks), initial=start), strict=False
                    )
                ],
            }
            for start, end, blocks in runs
        ]


def dump(path, *allocators, kept=slice(None)):
    """Write a snapshot that has only the `kept` events, and return its path."""
    traces = [[] for _ in range(1 + max(each.device for each in allocators))]
    for each in allocators:
        traces[each.device] = each.events[kept]
    segments = [segment for each in allocators for segment in each.state()]
    path.write_bytes(pickle.dumps({"segments": segments, "device_traces": traces}))
    return path
