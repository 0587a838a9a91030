"""`memplan schedule`, and the files that it writes."""

import json
import re
import subprocess
from xml.etree import ElementTree

import jsonschema
import pytest

from tests.cli.run import run
from tests.scheduling.graphs import skip_connection

# Carries out the table. Each step fills its outputs with their number, and checks its inputs'.
PLAYER = r"""
#include <string.h>
#include "schedule.h"
static unsigned char pad[NET_SCRATCHPAD_SIZE], backing[NET_BACKING_SIZE];
int main(void) {
    const net_tensor *x = &net_tensors[NET_TENSOR_x_INDEX], *y = &net_tensors[NET_TENSOR_y_INDEX];
    memset(backing + x->backing_offset, NET_TENSOR_x_INDEX + 1, x->size);
    for (const net_action *a = net_actions; a < net_actions + NET_ACTION_COUNT; a++) {
        if (a->kind == NET_LOAD) memcpy(pad + a->offset, backing + a->backing_offset, a->size);
        if (a->kind == NET_STORE) memcpy(backing + a->backing_offset, pad + a->offset, a->size);
        if (a->kind != NET_RUN) continue;
        const net_step *step = &net_schedule_steps[a->index];
        for (uint32_t i = 0; i < step->input_count + step->output_count; i++) {
            const net_operand *o = &net_operands[step->first_operand + i];
            for (uint64_t at = 0; at < net_tensors[o->tensor].size; at++) {
                if (i >= step->input_count) pad[o->offset + at] = (unsigned char)(o->tensor + 1);
                if (pad[o->offset + at] != o->tensor + 1) return 1;
            }
        }
    }
    return backing[y->backing_offset] != NET_TENSOR_y_INDEX + 1;
}
"""


@pytest.fixture
def graph(tmp_path, monkeypatch):
    """Its tensor `a` has an id that would break any file in which it were not escaped."""
    monkeypatch.chdir(tmp_path)
    text = json.dumps(skip_connection()).replace('"a"', json.dumps('</script>*/"a\n'))
    (tmp_path / "graph.json").write_text(text)
    return tmp_path / "graph.json"


def test_the_bytes_moved_stand_beside_the_bound_and_the_evictor(graph):
    ran = run("schedule", graph, "--capacity", 96)
    assert (ran.code, ran.out.splitlines()[0]) == (0, "optimal: 64 bytes moved")
    assert re.search(r"lower bound +64\nfurthest next use +\d+\n", ran.out)


def test_the_file_is_what_json_prints_and_verify_accepts(graph):
    printed = run("schedule", graph, "--capacity", 96, "-o", "s.json", "--json").json
    saved = json.loads(graph.with_name("s.json").read_text())
    assert printed.pop("stats")["interrupted"] is False
    assert printed == saved
    jsonschema.validate(saved, run("schema", "schedule").json)
    assert run("verify", graph, "s.json").code == 0
    assert run("verify", graph, "-", "--capacity", 80, stdin=json.dumps(saved).encode()).code == 1
    assert "this is a schedule" in run("export", graph, "s.json", "-o", "s.h").err


def test_with_no_schedule_no_file_is_touched(graph):
    ran = run("schedule", graph, "--capacity", 64, "-o", "s.json")
    assert (ran.code, ran.out.split(":")[0]) == (1, "infeasible")
    assert not graph.with_name("s.json").exists()


@pytest.mark.parametrize("output", ["graph.json", "s.csv"])
def test_an_output_that_would_do_harm_or_hold_too_little_is_refused(graph, output):
    assert run("schedule", graph, "--capacity", 96, "-o", output).code == 2


def test_an_infeasible_solve_points_here(graph):
    assert "memplan schedule --capacity 96" in run("solve", graph, "--capacity", 96).out
    too_small = " ".join(run("solve", graph, "--capacity", 95).out.split())
    assert "but one step or tensor alone needs 96 bytes" in too_small


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-x", "c++"]])
def test_the_c_table_carries_out_the_schedule(graph, compiler):
    run("schedule", graph, "--capacity", 96, "-o", "schedule.h", "--prefix", "net")
    graph.with_name("main.c").write_text(PLAYER)
    subprocess.run([*compiler, "-Wall", "-Wextra", "-Werror", "main.c", "-o", "main"], check=True)
    assert subprocess.run(["./main"], check=False).returncode == 0


def test_the_picture_and_the_report_draw_each_load_and_store(graph):
    run("schedule", graph, "--capacity", 96, "-o", "s.svg", "-o", "s.html")
    paths = ElementTree.parse("s.svg").iterfind(".//{*}path[@class='ink']")
    assert max(path.get("d").count("z") for path in paths) == 4
    page = graph.with_name("s.html").read_text()
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    arrows = data["plan"]["panels"][0]["arrows"]
    assert [(size, is_load) for _, _, size, is_load in arrows] == [
        (16, True),
        (32, False),
        (32, True),
        (16, False),
    ]
