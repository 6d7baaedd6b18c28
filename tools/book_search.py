"""A Sphinx extension: a search for a name of the library's, or for a task, finds its page first.

Sphinx ranks a main index entry above any title or text, so each term is made one, on one page.
"""

from pathlib import Path

import yaml
from sphinx import addnodes

TASKS = Path(__file__).parents[1] / "book" / "search.yml"


def terms(reference):
    """The page for each term, given the reference's pages."""
    found = {}
    for title, (top, *_) in reference.items():  # a setting comes before a method's argument
        for name, _, _ in top.arguments:
            found.setdefault(name.lower(), f"book/api/{title}")
    for title, (top, *others) in reference.items():
        entries = [top, *others, *(member for own in (top, *others) for member in own.members)]
        names = [own.name for own in entries] + [row[0] for own in entries for row in own.arguments]
        # A plain word, such as "noise", is left to the chapters, unless an estimator has it.
        for name in names:
            if top.kind == "class" or not (name.isalpha() and name.islower()):
                found.setdefault(name.lower(), f"book/api/{title}")
    tasks = yaml.safe_load(TASKS.read_text(encoding="utf-8"))
    return found | {term.lower(): page for page, own in tasks.items() for term in own}


def index_terms(app, doctree):
    known = terms(getattr(app, "reference", {})).items()
    own = [("single", term, "", "main", None) for term, page in known if page == app.env.docname]
    doctree.append(addnodes.index(entries=own))


def setup(app):
    app.connect("doctree-read", index_terms)
    return {"parallel_read_safe": True}
