import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def blocks(text):
    """Return each fenced block's language and content."""
    return FENCED.findall(text)


def snippets(page, language):
    return [text for stated, text in blocks((ROOT / "docs" / page).read_text()) if stated == language]
