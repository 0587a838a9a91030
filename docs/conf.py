"""Sphinx's settings for the manual, and the directive that lists the commands."""

import typer
from docutils import nodes
from sphinx.util.docutils import SphinxDirective

import memplan
from memplan.cli.app import build_app

project = "memplan"
release = memplan.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
default_role = "code"
napoleon_use_ivar = True


class Commands(SphinxDirective):
    """A section for each command, with its `--help`."""

    def run(self):
        app = typer.main.get_command(build_app())
        top = app.make_context("memplan", [], resilient_parsing=True, terminal_width=88)
        sections = []
        for name, command in app.commands.items():
            text = command.make_context(name, [], top, resilient_parsing=True).get_help()
            section = nodes.section(ids=[f"memplan-{name}"])
            section += nodes.title(text=f"memplan {name}")
            section += nodes.literal_block(text, text, language="text")
            sections.append(section)
        return sections


def setup(app):
    from pygments.lexers import TextLexer

    app.add_directive("memplan-commands", Commands)
    app.add_lexer("csv", TextLexer)
