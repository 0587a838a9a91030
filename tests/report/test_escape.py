import html

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from memplan.report.escape import markdown, one_line, prose

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text(alphabet="ab1é_*`[]()<>&;#!|\\~$@:/\n-", min_size=1))
def test_a_table_cell_renders_as_the_text(text):
    page = RENDERER.render(f"| id | n |\n|---|---|\n| {markdown(text)} | 1 |")
    cell = page.split("<td>")[1].removesuffix("</td>\n")
    assert "<" not in cell
    assert html.unescape(cell).replace("\u200b", "") == one_line(text)


def test_a_command_is_set_as_code_but_an_id_keeps_its_backticks():
    sentence = "The model's '`a`<b>' needs `memplan shrink <m>`."
    assert prose(sentence) == (
        "The model's '`a`&lt;b&gt;' needs <code>memplan shrink &lt;m&gt;</code>."
    )


def test_ordinary_ids_are_left_alone():
    assert markdown("model/conv_1/Relu;0") == "model/conv_1/Relu;0"


def test_markdown_makes_no_link_and_no_mention():
    assert markdown("https://a.b www.a.b @me") == r"https\://a.b www\.a.b @&#8203;me"


def test_controls_are_spelt_out_and_scripts_kept():
    assert one_line("a\n\x1b\u202e\ud800 重み") == r"a\n\x1b\u202e\ud800 重み"
