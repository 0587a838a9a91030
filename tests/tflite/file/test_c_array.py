import json
import struct
from pathlib import Path

import pytest

import memplan
from memplan import MemplanWarning
from memplan.tflite.file.c_array import model_in_source, tflite_bytes
from tests.cli.run import run
from tests.io.reading import refused

FAULTS = Path(__file__).parents[2] / "cases" / "faults"
MODEL = (FAULTS / "dense.lite").read_bytes() + bytes(range(256))


def listed(spell="0x{:02x}".format, items=MODEL):
    lines = (", ".join(map(spell, items[at : at + 12])) for at in range(0, len(items), 12))
    return ",\n  ".join(lines)


def quoted(spell):
    return "\n".join(
        '"' + "".join(map(spell, MODEL[at : at + 20])) + '"' for at in range(0, len(MODEL), 20)
    )


def printable(byte):
    return chr(byte) if 32 <= byte < 127 and chr(byte) not in "\"'\\?" else f"\\{byte:03o}"


def words(code):
    return [word for (word,) in struct.iter_unpack(f"<{code}", MODEL)]


XXD = f"unsigned char m[] = {{\n  {listed()}\n}};\nunsigned int m_len = {len(MODEL)};\n"
SOURCES = {
    "xxd": XXD,
    "tflite micro": f"alignas(16) const unsigned char m[] = {{{','.join(map(hex, MODEL))},}};",
    "attribute": f"const uint8_t m[{len(MODEL)}] __attribute__((aligned(8))) = {{{listed()}}};",
    "decimal": f"namespace a {{\nconst unsigned char m[] = {{\n{listed(str)}, }};\n}}",
    "octal": f"const unsigned char m[] = {{{listed('0{:o}u'.format)}}};",
    "signed": f"const int8_t m[] = {{{listed(str, struct.unpack(f'{len(MODEL)}b', MODEL))}}};",
    "casts": f"const char m[] = {{{listed('(char) 0X{:X}'.format)}}};",
    "characters": "const char m[] = {" + listed(lambda byte: f"'{printable(byte)}'") + "};",
    "words": f"const uint32_t m[] = {{{listed(hex, words('I'))}}};",
    "long words": f"const uint64_t m[] = {{{listed('{:#x}ULL'.format, words('Q'))}}};",
    "std::array": f"constexpr std::array<uint8_t, {len(MODEL)}> m{{{{{listed()}}}}};",
    "hex string": "const char m[] =\n" + quoted("\\x{:x}".format) + ";",
    "text string": "const char m[] = {\n" + quoted(printable) + "};",
    "comments": XXD.replace(",\n", ", // it's {0x01, \"\n /* 2, }; */"),
    "an old model in a comment": f"/* {XXD.replace('0xff', '0x00')} */{XXD}",
    "other arrays": 'const char *labels[] = {"a}", "//"};\nfloat x[] = {1.5f, 2};\n' + XXD,
    "the same model twice": f"#if A\n{XXD}#else\n{XXD}#endif",
    "declared two ways": f"#if A\nchar m[] FAST = {{\n#else\nchar m[] = {{\n#endif\n{listed()}}};",
    "macro": "#define MODEL {" + listed().replace("\n", "\\\n") + "}\n",
}


@pytest.mark.parametrize("style", SOURCES)
def test_each_way_to_write_the_array_gives_the_same_bytes(style):
    assert model_in_source(SOURCES[style].encode(), "m.cc") == MODEL


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_source_saved_on_windows_gives_the_same_bytes(encoding):
    source = f"// © café\n{XXD}".replace("\n", "\r\n").encode(encoding)
    assert model_in_source(source, "m.cc") == MODEL


@pytest.mark.parametrize("name", ["dense.lite", "dense_array.cc"])
def test_a_model_is_known_by_its_content_under_any_name_and_in_a_pipe(tmp_path, name):
    data = (FAULTS / name).read_bytes()
    (tmp_path / "model.txt").write_bytes(data)
    for path in (FAULTS / name, tmp_path / "model.txt"):
        assert memplan.solve(path).peak == 96
        assert tflite_bytes(path) == (FAULTS / "dense.lite").read_bytes()
    assert json.loads(run("solve", "-", "--json", stdin=data).out)["peak"] == 96


def test_what_xxd_writes_from_a_pipe_is_read(tmp_path):
    (tmp_path / "model").write_text(f"  {listed()}\n")
    assert tflite_bytes(tmp_path / "model") == MODEL


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (XXD[:300], "cut off"),
        (XXD.replace("0xfd, 0xfe", "0, 0x1fe"), "line 100: '0x1fe' in the array 'm' is not a byte"),
        (XXD.replace("0xfe, 0xff\n", "... 0xff\n"), "line 100: '... 0xff' in the array"),
        (XXD + XXD.replace("0xff", "0").replace("m[", "n["), "2 models ('m', 'n')"),
        ("extern const unsigned char m[];", "give the .cc or .c file"),
        ('INCBIN(m, "m.tflite");', "another file"),
        ("int x[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};", "TFL3"),
    ],
    ids=lambda value: value[:20],
)
def test_source_without_one_whole_model_is_refused_with_the_cause(source, cause):
    assert cause in refused(model_in_source, source.encode(), "m.cc")


def test_a_stale_length_gives_a_warning_and_the_whole_array():
    with pytest.warns(MemplanWarning, match="m_len is 12"):
        assert model_in_source(XXD.replace(f"= {len(MODEL)}", "= 12").encode(), "m.cc") == MODEL


def test_solve_writes_the_planned_model_as_an_array_with_its_arena(tmp_path):
    source, binary = tmp_path / "my net.cc", tmp_path / "planned.tflite"
    flags = ["--target", "cortex-m7", "-o", source, "-o", binary]
    assert run("solve", FAULTS / "dense_array.cc", *flags).code == 0
    assert tflite_bytes(source) == binary.read_bytes()
    arena = memplan.arena(binary, target="cortex-m7").arena
    assert f"g_my_net_arena_bytes = {arena};" in source.read_text()
    assert run("verify", source).code == 0
    assert "would be lost" in run("solve", source, "-o", source).err
