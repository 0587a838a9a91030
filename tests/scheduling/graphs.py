"""Small graphs for the tests of schedules."""


def graph_of(sizes, *steps, sources="x", retain="", **tensor_keys):
    """Tensors are letters. A step is `"inputs>outputs"`, or a pair of that and its other keys."""
    tensors = [
        {"id": name, "bytes": size, "source": name in sources, "retain": name in retain}
        | tensor_keys.get(name, {})
        for name, size in sizes.items()
    ]
    rows = []
    for index, step in enumerate(steps):
        text, keys = (step, {}) if isinstance(step, str) else step
        inputs, outputs = text.split(">")
        rows.append({"id": f"s{index}", "inputs": list(inputs), "outputs": list(outputs), **keys})
    return {"tensors": tensors, "steps": rows}


def skip_connection():
    """In 96 bytes, `a` must leave while `b` and `c` are there."""
    sizes = {"x": 16, "a": 32, "b": 48, "c": 48, "d": 16, "y": 16}
    return graph_of(sizes, "x>a", "a>b", "b>c", "c>d", "ad>y", retain="y")


def fragmented(copies=1):
    """In 9 bytes, each copy would move 4 if only the bytes counted, but its addresses need 6."""
    sizes = dict(zip("xabcdefgh", (4, 5, 1, 4, 3, 2, 3, 3, 4), strict=True))
    one = graph_of(sizes, "x>a", "x>b", "x>c", "bx>d", "b>e", "be>f", "d>g", "ef>h")

    def renamed(row, copy):
        lists = {
            key: [f"{n}{copy}" for n in row[key]] for key in row.keys() & {"inputs", "outputs"}
        }
        return row | lists | {"id": f"{row['id']}{copy}"}

    return {key: [renamed(row, n) for n in range(copies) for row in one[key]] for key in one}


def alias(output, source, **distance):
    return [{"output": output, "input": source, **distance}]


def transfers(result):
    return [(each["do"], each["tensor"]) for each in result.actions if each["do"] != "run"]
