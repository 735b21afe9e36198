"""Pictures and files in a message, in the formats of LangChain, OpenAI, Anthropic and MCP."""

import re
from base64 import b64decode
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

from approvals.values.secrets import MASK, RAISED_DIGITS
from approvals.values.text import one_line

LARGEST_PICTURE = 5_000_000  # bytes
SHORTEST_SUMMARISED = 200  # characters of base64; less can be read past

_DATA = f"[A-Za-z0-9+/=_•{RAISED_DIGITS}-]"
_HEAD = r"data:([\w.+/-]{0,100})(?:;[\w.+=-]{1,100}){0,4};base64,"
DATA_URL = re.compile(f"{_HEAD}({_DATA}+)", re.IGNORECASE)
_DATA_URL_HEAD = re.compile(_HEAD, re.IGNORECASE)
_LONG_DATA = re.compile(f"{_DATA}{{60}}(?:{_DATA}|[\r\n]){{{SHORTEST_SUMMARISED - 60},}}+")
_BASE64 = re.compile("[A-Za-z0-9+/]*+={0,2}")
_DATA_KEYS = ("base64", "data", "blob", "file_data")
_DATA_IN_JSON = re.compile(
    f'("(?:{"|".join(_DATA_KEYS)})": ?")({_DATA}{{{SHORTEST_SUMMARISED},}}+)'
)
# The bytes decide what is a picture. The declared type may be wrong, or hide an SVG with scripts.
_RASTER_TYPES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_KINDS = {
    **dict.fromkeys(("image", "image_url", "input_image"), "Picture"),
    **dict.fromkeys(("audio", "input_audio"), "Audio"),
    **dict.fromkeys(("file", "input_file", "document", "text-plain", "media"), "File"),
    **dict.fromkeys(("resource", "resource_link"), "File"),
    "video": "Video",
}
_NESTED = ("image_url", "file", "input_audio", "source", "resource", "extras", "metadata")


@dataclass(frozen=True)
class Attachment:
    kind: str
    name: str = ""
    declared_type: str = ""
    data: str = ""  # base64
    address: str = ""  # of one that is not embedded: a URL, or a provider's id

    @property
    def title(self) -> str:
        return f"{self.kind}: {self.name}" if self.name else self.kind

    @property
    def size(self) -> int:
        return len(self.data.rstrip("=")) * 3 // 4

    @property
    def facts(self) -> list[str]:
        size = _size_in_words(self.size) if self.data and not self._is_masked else ""
        return [fact for fact in (self._raster_type or self.declared_type, size) if fact]

    @property
    def picture_url(self) -> str:
        """Empty unless it is safe to draw."""
        is_shown = self._raster_type and not self.why_not_shown
        return f"data:{self._raster_type};base64,{self.data}" if is_shown else ""

    @cached_property
    def why_not_shown(self) -> str:
        if not self.data:
            return "Not loaded: it is stored elsewhere." if self.address else ""
        # A browser would draw the part before the mask, which would pass for the whole picture.
        if self._is_masked:
            return "Not shown: its data matches a secret."
        if not self._raster_type:
            is_picture = self.kind == "Picture"
            return "Not shown: it is not a PNG, JPEG, GIF or WebP picture." if is_picture else ""
        if self.size > LARGEST_PICTURE:
            return f"Not shown: it is over {_size_in_words(LARGEST_PICTURE)}."
        is_valid = _BASE64.fullmatch(self.data) and len(self.data.rstrip("=")) % 4 != 1
        return "" if is_valid else "Not shown: its data is damaged."

    @property
    def _is_masked(self) -> bool:
        return MASK in self.data

    @cached_property
    def _raster_type(self) -> str:
        try:
            start = b64decode(self.data[:16] + "==")
        except ValueError:
            return ""
        return next((name for name, magic in _RASTER_TYPES.items() if magic.match(start)), "")


def attachment_in(block: Any) -> Attachment | None:
    """From a content block, or from text that is nothing but a data URL."""
    if isinstance(block, str):
        found = DATA_URL.fullmatch(block)
        kind = "Picture" if found and found[1].startswith("image/") else "File"
        return Attachment(kind, "", found[1], _standard(found[2])) if found else None
    if not isinstance(block, dict) or str(block.get("type")) not in _KINDS:
        return None
    levels = [block, *(block[key] for key in _NESTED if isinstance(block.get(key), dict))]

    def first(*keys: str) -> str:
        values = (level.get(key) for key in keys for level in levels)
        return next((value for value in values if value and isinstance(value, str)), "")

    data, address = first(*_DATA_KEYS), first("url", "image_url", "file_url", "uri", "file_id")
    declared_type = first("mime_type", "mimeType", "media_type", "format")
    name = first("filename", "name", "title") or (first("uri") if data else "")
    if head := _DATA_URL_HEAD.match(data or address):
        declared_type, data = head[1], (data or address)[head.end() :]
    if address.rstrip(RAISED_DIGITS) == MASK:
        data = MASK
    if block.get("source_type") == "id":
        address = first("id")
    return Attachment(
        _KINDS[block["type"]],
        one_line(name, 120),
        one_line(declared_type, 100),
        _standard(data),
        "" if data else address,
    )


def without_base64(value: Any, key: str | int = "") -> Any:
    """The value with each long run of base64 summarised. `key` is the one that it is under."""
    if isinstance(value, dict):
        return {name: without_base64(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [without_base64(item) for item in value]
    if not isinstance(value, str) or len(value) < SHORTEST_SUMMARISED:
        return value
    if key in _DATA_KEYS and _LONG_DATA.fullmatch(value):
        return _summary(value)
    value = _DATA_IN_JSON.sub(lambda found: found[1] + _summary(found[2]), value)
    return DATA_URL.sub(_shortened, value)


def _shortened(url: re.Match[str]) -> str:
    return _summary(url[2], url[1]) if len(url[2]) >= SHORTEST_SUMMARISED else url[0]


def _summary(data: str, declared_type: str = "") -> str:
    # The digest tells two pictures of one size apart, where an edit swaps them.
    facts = Attachment("File", "", declared_type, _standard(data)).facts
    return f"[{', '.join([*facts, f'base64 #{sha256(data.encode()).hexdigest()[:12]}'])}]"


def _standard(data: str) -> str:
    """Without line breaks, and in the alphabet that a browser reads."""
    return "".join(data.split()).replace("-", "+").replace("_", "/")


def _size_in_words(size: int) -> str:
    if size < 1_000:
        return f"{size} bytes"
    return f"{size / 1e3:.0f} kB" if size < 999_500 else f"{size / 1e6:.1f} MB".replace(".0", "")
