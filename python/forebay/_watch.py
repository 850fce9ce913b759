"""Live statistics as text for monitors."""

from forebay import _native


def stats_json() -> str:
    """The counters and tags of every pool in the process, as one line of JSON.

    Asking starts no driver and no pool.
    """
    return _stats_as(_native.StatsFormat.STATS_JSON)


def stats_prometheus() -> str:
    """The same as stats_json(), in Prometheus's text format."""
    return _stats_as(_native.StatsFormat.STATS_PROMETHEUS)


def _stats_as(text_format: _native.StatsFormat) -> str:
    texts: list[bytes] = []
    writer = _native.TextWriter(lambda _context, text: texts.append(text))
    _native.library().forebay_write_stats(text_format, writer, None)
    return texts[0].decode()
