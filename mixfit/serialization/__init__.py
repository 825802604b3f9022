"""Results to versioned JSON and back. This is the only layer in which a result is a dict."""

from typing import Any

type Document = dict[str, Any]

FORMAT = "mixfit/2"
