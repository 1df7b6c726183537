"""What providers charge for images and documents, which a tokenizer cannot count."""

import logging
import re
from base64 import b64decode
from io import BytesIO

from turnfold_core.conversation.jsontext import Json

# Providers scale an image down, then charge between a few hundred and about 1,600 tokens.
IMAGE_TOKENS = 1500
LEFT_OUT = "[An image or document stood here. It was left out to keep the request small.]"

_KINDS = frozenset(
    {"image", "image_url", "input_image", "image_generation_call", "computer_screenshot"}
    | {"input_audio", "video_url", "file", "input_file"}
    | {"inlineData", "inline_data", "fileData", "file_data"}
)
_PDF = re.compile(r'[",](JVBERi[^"]*)')  # "%PDF" in Base64, alone or in a data URL
_PAGE_BYTES = 50_000  # assumed of a PDF that cannot be opened


def is_media(kind: str, block: Json) -> bool:
    source = block.get("source")
    is_binary = isinstance(source, dict) and source.get("type") == "base64"
    return is_binary or kind in _KINDS or not _KINDS.isdisjoint(block)


def tokens_of(block: str, page_tokens: int) -> int:
    """Takes the block's JSON. A PDF is charged by the page."""
    pdf = "JVBERi" in block and _PDF.search(block)
    return page_tokens * _pages(pdf[1]) if pdf else IMAGE_TOKENS


def _pages(encoded: str) -> int:
    from pypdf import PdfReader  # slow to import, and few requests hold a PDF

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it would quote the document
    try:
        return max(1, len(PdfReader(BytesIO(b64decode(encoded))).pages))
    except Exception:  # a damaged file can make pypdf raise nearly anything
        return 1 + len(encoded) * 3 // 4 // _PAGE_BYTES
