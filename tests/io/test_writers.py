import random

import pytest

import memplan
from memplan import MemplanError, MemplanWarning
from tests.io.reading import meaning, read, refused

IDS = [
    "a",
    "=1+1",
    "'=1",
    "'b",
    "-1",
    "-x",
    "@",
    'say "hi"',
    "a,b;c",
    "x\ny",
    "x\ry",
    "層",
    "\\",
    "id",
]


def random_document(rng):
    banks = [{"id": name} for name in ("tcm", "=sram")[: rng.randint(1, 2)]]
    buffers = []
    for name in rng.sample(IDS, rng.randint(1, 4)):
        size, first = rng.randint(0, 4), rng.randint(0, 3)
        last = first + rng.randint(0, 3)
        buffer = {"id": name, "bytes": size, "first": first, "last": last}
        buffer["alignment"] = rng.choice([1, 1, 3])
        if rng.random() < 0.5:
            buffer |= {"fixed_bank": rng.choice(banks)["id"], "fixed_offset": rng.choice([None, 6])}
        elif rng.random() < 0.2:
            buffer["banks"] = [rng.choice(banks)["id"]]
        if rng.random() < 0.5:
            buffer["pieces"] = []
            for _ in range(rng.randint(0, 3)):
                start, end = sorted(rng.choices(range(first, last + 1), k=2))
                low, high = sorted(rng.choices(range(size + 1), k=2))
                piece = {"first": start, "last": end, "offset": low, "bytes": high - low}
                buffer["pieces"].append(piece)
        buffers.append(buffer)
    return {"banks": banks, "buffers": buffers}


@pytest.mark.parametrize(("name", "least"), [("p.json", 300), ("p.csv", 120)])
def test_a_saved_problem_means_the_same_or_is_refused(tmp_path, name, least):
    saved = 0
    for seed in range(300):
        problem = memplan.load(random_document(random.Random(seed)))
        try:
            memplan.save(problem, tmp_path / name)
        except MemplanError as error:
            assert "cannot hold" in error.message
        else:
            saved += 1
            assert meaning(memplan.load(tmp_path / name)) == meaning(problem)
    assert saved >= least


def test_a_csv_problem_survives_json(tmp_path):
    text = "id,lower,upper,size,alignment,hint,gaps,offset\n"
    text += "a,0,9,8,4,-1,1-2 4-6@2:5,16\nb,3,5,8,1,24,,\n"
    memplan.save(read(tmp_path, text), tmp_path / "p.json")
    memplan.save(memplan.load(tmp_path / "p.json"), tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == text


def test_an_empty_lifetime_becomes_no_pieces(tmp_path):
    problem = read(tmp_path, "id,lower,upper,size\na,0,0,8\nb,0,2,8\n", upper="exclusive")
    memplan.save(problem, tmp_path / "p.json")
    assert meaning(memplan.load(tmp_path / "p.json")) == meaning(problem)


def test_extra_columns_stay_in_csv_and_are_warned_of_in_json(tmp_path):
    problem = read(tmp_path, "Note;id;start;end;size;gaps\n=A1;a;0;4;8;1-1\n")
    memplan.save(problem, tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == "id,lower,upper,size,gaps,Note\na,0,5,8,1-2,'=A1\n"
    with pytest.warns(MemplanWarning, match="'Note'"):
        memplan.save(problem, tmp_path / "p.json")


@pytest.mark.parametrize(
    ("banks", "changes", "what"),
    [
        ([{"id": "s", "capacity": 64}], {}, "the capacity of bank 's'"),
        ([{"id": "s", "alignment": 4}], {}, "alignment or weight"),
        ([{"id": "s"}, {"id": "t"}], {}, "a list of banks"),
        ([{"id": "s"}, {"id": "t"}], {"banks": ["t"]}, "the allowed banks of 'a'"),
        (None, {"id": "a "}, "spaces"),
        (
            None,
            {"pieces": [{"first": 0, "last": 0, "offset": at, "bytes": 1} for at in (0, 2)]},
            "two separate windows",
        ),
    ],
)
def test_what_a_csv_cannot_hold_is_refused(tmp_path, banks, changes, what):
    buffer = {"id": "a", "bytes": 4, "first": 0, "last": 1} | changes
    problem = memplan.load({"banks": banks, "buffers": [buffer]})
    assert what in refused(memplan.save, problem, tmp_path / "p.csv")
    assert not list(tmp_path.iterdir())
