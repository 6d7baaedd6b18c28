"""A notebook's links to other pages: relative in the build, and to the site everywhere else.

A relative link leads nowhere in Colab, so once the project has an address its notebooks link to
the published pages. The build turns those links back, and so still checks them.
"""

import posixpath
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RELATIVE = re.compile(r"(?<=\]\()([\w./]+)\.(?:ipynb|md)(?=[#)])")
PUBLISHED = re.compile(
    r"(?<=\]\()https://[\w-]+\.github\.io/(?:[\w.-]+/)?((?:book|notebooks)/[\w./]+)\.html(?=[#)])"
)


def site_of(address: str) -> str:
    """Where GitHub Pages publishes a repository."""
    owner, name = address.split("/")[-2:]
    host = f"{owner.lower()}.github.io"
    return f"https://{host}" if name.lower() == host else f"https://{host}/{name}"


def relative(text: str, folder: str) -> str:
    """Markdown of a notebook in ``folder``, with its links to the book's site made relative."""

    def to_file(link: re.Match) -> str:
        page = link[1] + (".md" if link[1].startswith("book/") else ".ipynb")
        is_ours = (ROOT / page).is_file() or page.startswith("book/api/")  # those are generated
        return posixpath.relpath(page, folder) if is_ours else link[0]

    return PUBLISHED.sub(to_file, text)


def published(text: str, folder: str, address: str) -> str:
    """The same Markdown with its links to the site of ``address``, if there is an address."""

    def to_page(link: re.Match) -> str:
        return f"{site_of(address)}/{posixpath.normpath(f'{folder}/{link[1]}')}.html"

    text = relative(text, folder)
    return RELATIVE.sub(to_page, text) if address else text
