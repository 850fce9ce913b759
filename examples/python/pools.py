"""A pool of one's own, a tag, and sleep. With a GPU, "cuda" serves in place of "host"."""

import forebay

with forebay.Pool("weights", "host", limit="1GiB", backing="pages") as pool:
    with forebay.tag("layer 0"):
        layer = forebay.Buffer(pool, 64 << 20)
    print(pool.tags())

    with pool.asleep():
        print("asleep, it holds", pool.stats()["reserved_bytes"], "bytes")
    layer.close()
