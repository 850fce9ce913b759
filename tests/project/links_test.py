"""The manual's relative links and anchors resolve, and the README leads to every page.

Usage: python3 tests/project/links_test.py
"""

import re
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parents[2]

FENCED_CODE_OR_COMMENT = re.compile(r"^ *(`{3,}|~{3,}).*?^ *\1 *$|<!--.*?-->", re.M | re.S)
INLINE_CODE = re.compile(r"(`+)(?:(?!\n\n).)+?\1", re.S)
# Inline, in a definition, or in HTML.
TARGET = re.compile(r"\]\(\s*([^\s)]+)|^\[[^]\n]+\]: +(\S+)|\b(?:href|src)=\"([^\"]+)\"", re.M)
HEADING = re.compile(r"^#{1,6} +(.*?)[ #]*$", re.M)


def blank_out(pattern, text):
    """Keeps the line breaks, so that what remains has the same line numbers."""
    return pattern.sub(lambda found: "\n" * found[0].count("\n"), text)


def prose(page):
    return blank_out(FENCED_CODE_OR_COMMENT, page.read_text("utf-8"))


def links(page):
    """The line and the target of each link that stays within the project."""
    text = blank_out(INLINE_CODE, prose(page))
    for found in TARGET.finditer(text):
        target = found[found.lastindex]
        if not re.match(r"[a-z]+:", target):
            yield text.count("\n", 0, found.start()) + 1, unquote(target)


def anchors(page):
    """As GitHub makes them from the headings: a repeated one gets -1, -2 and so on."""
    text, seen = prose(page), Counter()
    found = set(re.findall(r"<a (?:id|name)=\"([^\"]+)\"", text))
    for heading in HEADING.findall(text):
        shown = re.sub(r"\]\([^)]*\)", "", heading)
        slug = re.sub(r"[^\w -]", "", shown.lower()).replace(" ", "-")
        found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    return found


def resolve(page, target):
    path, _, anchor = target.partition("#")
    return (page.parent / path).resolve() if path else page, anchor


def pages(root):
    return sorted([*root.glob("README.md"), *root.glob("CHANGELOG.md"), *root.glob("docs/**/*.md")])


def broken_links(root):
    for page in pages(root):
        for line, target in links(page):
            file, anchor = resolve(page, target)
            place = f"{page.relative_to(root)}:{line}: {target}"
            if not file.exists() or not file.is_relative_to(root):
                yield f"{place}: no such file in the project"
            elif anchor and file.suffix == ".md" and anchor not in anchors(file):
                yield f"{place}: no such heading"


def unreachable_pages(root):
    unreached, waiting = set(pages(root)) - {root / "README.md"}, [root / "README.md"]
    while waiting:
        page = waiting.pop()
        reached = unreached & {resolve(page, target)[0] for _, target in links(page)}
        unreached -= reached
        waiting += reached
    for page in sorted(unreached):
        yield f"{page.relative_to(root)}: no chain of links leads here from the README"


def problems(root):
    return [*broken_links(root), *unreachable_pages(root)]


def problems_in(files):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, "utf-8")
        return problems(root)


class ManualTest(unittest.TestCase):
    def test_links_resolve_and_every_page_is_reached(self):
        if found := problems(ROOT):
            self.fail("\n".join(["", *found]))


class CheckTest(unittest.TestCase):
    def test_accepts_anchors_as_github_makes_them(self):
        files = {
            "README.md": "[a](docs/a.md#forebay-run-pytorchs-c) [b](docs/a.md#limits-1) [c](docs)",
            "docs/a.md": "# `forebay run`: [PyTorch's](../README.md) C++\n## Limits\n## Limits\n",
        }
        self.assertEqual(problems_in(files), [])

    def test_ignores_code_comments_and_other_sites(self):
        text = "`[a](a)` <!-- [b](b) -->\n```cpp\n[&](int c) {}\n```\n[d](https://example.org/d)"
        self.assertEqual(problems_in({"README.md": text}), [])

    def test_names_the_line_of_a_missing_file_or_heading(self):
        text = "```sh\n# Comment\n```\n[`a`](#comment)\n![b](b.png)\n[c]: c.md\n[d](..)"
        expected = [
            "README.md:4: #comment: no such heading",
            "README.md:5: b.png: no such file in the project",
            "README.md:6: c.md: no such file in the project",
            "README.md:7: ..: no such file in the project",
        ]
        self.assertEqual(problems_in({"README.md": text}), expected)

    def test_finds_a_page_that_no_chain_of_links_leads_to(self):
        files = {
            "README.md": "[a](docs/a.md)",
            "docs/a.md": "[b](guides/b.md)",
            "docs/guides/b.md": "",
            "docs/guides/c.md": "[itself](c.md) [a](../a.md)",
        }
        expected = ["docs/guides/c.md: no chain of links leads here from the README"]
        self.assertEqual(problems_in(files), expected)


if __name__ == "__main__":
    unittest.main()
