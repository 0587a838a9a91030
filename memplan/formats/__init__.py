"""Reading and writing files."""

from memplan.formats.contents import TEXT_SUFFIXES, check_plan_output, input_content, plan_content
from memplan.formats.inputs import read_input
from memplan.formats.json_writer import result_chunks, result_json
from memplan.formats.option_files import read_options
from memplan.formats.plan_files import read_plan

__all__ = [
    "TEXT_SUFFIXES",
    "check_plan_output",
    "input_content",
    "plan_content",
    "read_input",
    "read_options",
    "read_plan",
    "result_chunks",
    "result_json",
]
