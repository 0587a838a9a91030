"""Running the examples on a page of the manual.

- `sh`: each line that starts with `memplan` must exit 0, or N if it ends in `# exit N`.
- `console`: likewise after `$ `, and each line of output shown must appear. `...` is anything.
- `python`: the blocks of a page share one namespace.
- A block with `title="NAME"` is first written to that file.
- `<!-- not tested -->` above a block skips it.
"""

import re
import shlex
from pathlib import Path

from markdown_it import MarkdownIt

from tests.cli.run import run

SKIP = "<!-- not tested -->"


def run_page(page):
    """Run the examples in the current folder, and return how many there were."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    namespace = {"__name__": "example"}
    count = 0
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if token.type != "fence" or (previous and SKIP in previous.content):
            continue
        language, _, rest = token.info.partition(" ")
        if title := re.search(r'title="(.+?)"', rest):
            Path(title[1]).write_text(token.content, encoding="utf-8")
        if language == "python":
            padded = "\n" * (token.map[0] + 1) + token.content  # so that line numbers are right
            exec(compile(padded, str(page), "exec"), namespace)
            count += 1
        elif language in ("sh", "console"):
            for line, shown in _commands(language, token.content):
                if line.startswith("memplan "):
                    _run_command(line, shown)
                    count += 1
    return count


def _commands(language, text):
    text = text.replace("\\\n", " ")
    if language == "sh":
        return [(line, []) for line in text.splitlines()]
    sessions = [each.splitlines() for each in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    return [(line, shown) for line, *shown in sessions]


def _run_command(line, shown):
    _, *words = shlex.split(line, comments=True)
    redirects = {}
    while len(words) > 2 and words[-2] in ("<", ">", ">>"):
        *words, sign, name = words
        redirects[sign[0]] = Path(name)
    args = [str(path) for word in words for path in _expand(word)]
    ran = run(*args, stdin=redirects["<"].read_bytes() if "<" in redirects else b"")
    if ">" in redirects:
        redirects[">"].write_text(ran.out, encoding="utf-8")

    printed = ran.err + ran.out
    expected = re.search(r"#.*\bexit (\d+)", line)
    assert ran.code == (int(expected[1]) if expected else 0), f"{line}\n{printed}"
    lines = [" ".join(each.split()) for each in printed.splitlines()]
    for each in filter(str.strip, shown):
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in each.split("..."))
        assert any(re.fullmatch(pattern, actual) for actual in lines), (
            f"{line}\ndid not print: {each}\n{printed}"
        )


def _expand(word):
    return (sorted(Path().glob(word)) if "*" in word else []) or [word]
