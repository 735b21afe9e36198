import struct
import zlib
from base64 import b64encode
from random import Random


def png(width=48, height=32, seed=0):
    """A real picture, of noise, in base64."""
    noise = Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * width) for _ in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    body = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(body)).decode()


PNG = png()
PNG_URL = f"data:image/png;base64,{PNG}"
SVG = b64encode(b'<svg xmlns="http://www.w3.org/2000/svg"><script>1</script></svg>').decode()
