import pytest

import memplan
from memplan.io import trace_json
from tests.io.reading import refused, rows


def trace(events, buffers="a"):
    """Events are written as `0 begin a, 1 end a`."""
    listed = [event.split() for event in events.split(", ") if event]
    return {
        "buffers": [{"id": name, "bytes": 4, "first": 90, "last": 7} for name in buffers],
        "events": [dict(zip(("step", "op", "buffer"), event, strict=True)) for event in listed],
    }


def test_events_replace_the_lifetimes():
    events = "0 begin a, 1 WRITE a, 1 Begin b, 1 end b, 4 read a, 4 end a"
    assert rows(memplan.load(trace(events, "ab"))) == [("a", 0, 5, 4), ("b", 1, 2, 4)]


@pytest.mark.parametrize(
    ("events", "start"),
    [
        ("-1 begin a", "TraceTime: input: events[0].step (buffer 'a')"),
        ("2 begin a, 1 end a", "TraceOrder: input: events[1] (buffer 'a')"),
        ("0 begin x", "TraceBuffer: input: events[0] (buffer 'x')"),
        ("0 free a", "TraceOperation: input: events[0].op (buffer 'a')"),
        ("0 read a", "TraceLifecycle: input: events[0]"),
        ("0 end a", "TraceLifecycle: input: events[0]"),
        ("0 begin a, 0 begin a", "TraceLifecycle: input: events[1]"),
        ("0 begin a, 1 end a, 1 write a", "TraceLifecycle: input: events[2]"),
        ("0 begin a, 1 end a, 2 begin a", "TraceLifecycle: input: events[2]"),
        ("", "TraceCoverage: input: buffers[0] (id 'a')"),
        ("0 begin a", "TraceIncomplete: input: buffers[0] (id 'a')"),
    ],
)
def test_bad_events(events, start):
    assert refused(memplan.load, trace(events)).startswith(start)


def test_a_doubled_buffer():
    assert refused(memplan.load, trace("0 begin a, 0 end a", "aa")).startswith("BufferId")


def test_too_many_events(monkeypatch):
    monkeypatch.setattr(trace_json, "MAX_REFERENCES", 1)
    assert refused(memplan.load, trace("0 begin a, 0 end a")).startswith("TraceLimit")
