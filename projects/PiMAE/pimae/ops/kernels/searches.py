"""The nearest points to a query, or the first in a ball around it, among a cloud's ``buckets``.

Both take the ``k`` lowest scores: a point's squared distance, or its index if it is in the ball.
A *key* is a score's bits above the point's index, so keys are distinct and sort as they should.
Buckets stand on shelves, and shelves and their buckets are opened closest first.
"""

import numpy as np
from numpy import float32, int32, int64, ndarray

from pimae.ops.kernels.buckets import BUCKET, NO_INDEX, cut, sort, to_box, to_member
from pimae.ops.kernels.loops import bits, compiled, inner

_SHELF = 64  # buckets; a power of four, so that a shelf is a node of the tree
_FEW = 8  # Up to here, taking neighbours one by one is quicker than thinning a pile of them.
_FINITE = 0x7F7FFFFF  # The bits of the largest score that counts.


def search(queries: ndarray, points: ndarray, out: ndarray, *radii: float) -> None:
    """Fill ``out`` ``(B, Q, k)``. ``radii`` are the inner and outer one of a ball, if any."""
    indices, members, boxes = cut(points)
    batch, _, count = boxes.shape
    padded = np.empty((batch, 6, -(-count // _SHELF) * _SHELF), float32)
    padded[:, :3], padded[:, 3:], padded[..., :count] = np.inf, -np.inf, boxes
    shelved = padded.reshape(batch, 6, -1, _SHELF)
    shelves = np.concatenate([shelved[:, :3].min(3), shelved[:, 3:].max(3)], axis=1)
    low, high = (float32(radius**2) for radius in radii or (0, np.nan))
    # Neighbouring queries open the same buckets, which matters once those outgrow the cache.
    turns = sort(queries)
    _search(
        queries, turns, indices, members, shelved.swapaxes(1, 2).copy(), shelves, low, high, out
    )


@inner
def _queue(boxes: ndarray, row: int, x: float, y: float, z: float, mask: int, out: ndarray) -> None:
    """Fill ``out`` with each box's bound as bits, of which those in ``mask`` hold its number."""
    for j in range(len(out)):
        out[j] = bits(to_box(boxes, row, j, x, y, z)) & ~mask | j


@inner
def _pop(queue: ndarray, mask: int, limit: int) -> int | int32:
    """Take the closest box out of a queue and return its number, or -1 if it is over ``limit``."""
    least = int32(NO_INDEX)
    for j in range(len(queue)):
        least = min(least, queue[j])
    if least & ~mask > limit:
        return -1
    queue[least & mask] = NO_INDEX
    return least & mask


@inner
def _insert(scores: ndarray, indices: ndarray, bucket: int, keys: ndarray, k: int) -> int:
    """Move a bucket's best points into the ``k`` sorted keys. Returns the worst score of those."""
    for _ in range(k):
        least, holder = int32(NO_INDEX), int32(NO_INDEX)
        for j in range(BUCKET):
            least = min(least, scores[j])
        if least > keys[k - 1] >> 32:
            break
        for j in range(BUCKET):
            holder = min(holder, int32(indices[bucket, j] | (scores[j] != least) * NO_INDEX))
        key = int64(least) << 32 | holder
        for rank in range(k):
            keys[rank], key = min(keys[rank], key), max(keys[rank], key)
        if k > 1:
            for j in range(BUCKET):
                scores[j] |= int32(NO_INDEX if indices[bucket, j] == holder else 0)
    return keys[k - 1] >> 32


@inner
def _thin(keys: ndarray, count: int, k: int) -> tuple[int, int]:
    """Keep a few over the ``k`` best of ``count`` keys. Returns how many, and their worst score.

    Points within a score grow about linearly, so a few guesses find a bar that few more pass.
    """
    worst = 0
    for j in range(count):
        worst = max(worst, keys[j])
    low, high = float32(0), int32(worst >> 32).view(float32)
    too_few, enough, slack = 0, count, k // 4 + 2
    for _ in range(5):
        if enough <= k + slack:
            break
        guess = float32(low + (high - low) * (k + slack / 2 - too_few) / (enough - too_few))
        bar, within = int64(bits(guess)) << 32 | NO_INDEX, 0
        for j in range(count):
            within += keys[j] <= bar
        if within < k:
            low, too_few = guess, within
        else:
            high, enough, worst = guess, within, int(bar)
    kept = 0
    for j in range(count):
        keys[kept] = key = keys[j]
        kept += key <= worst
    return kept, worst >> 32


@inner
def _rank(keys: ndarray, count: int, out: ndarray) -> None:
    """Sort distinct keys by counting the lower ones, which takes no branch."""
    for i in range(count):
        key, rank = keys[i], 0
        for j in range(count):
            rank += keys[j] < key
        out[rank] = key


@compiled
def _search(
    queries: ndarray,
    turns: ndarray,
    orders: ndarray,
    clouds: ndarray,
    shelved: ndarray,
    shelf_boxes: ndarray,
    low: float,
    high: float,
    out: ndarray,
) -> None:
    k, is_ball = out.shape[2], high >= 0
    few, crowd = k <= _FEW and not is_ball, 2 * k + BUCKET
    keys, ranked = np.empty(crowd + BUCKET, int64), np.empty(crowd + BUCKET, int64)
    scores, buckets = np.empty(BUCKET, int32), np.empty(_SHELF, int32)
    shelves, mask, slots = np.empty(shelf_boxes.shape[2], int32), 1, int64(_SHELF - 1)
    while mask < len(shelves):
        mask = 2 * mask + 1
    for item in range(len(queries)):
        indices, members, boxes = orders[item], clouds[item], shelved[item]
        for turn in range(queries.shape[1]):
            query = turns[item, turn]
            x, y, z = queries[item, query, 0], queries[item, query, 1], queries[item, query, 2]
            # No score over `reach` can be among the best, nor any bucket beyond `limit` hold one.
            found, reach = k if few else 0, int64(_FINITE)
            limit = min(bits(high), reach)
            for j in range(found):
                keys[j] = reach << 32
            _queue(shelf_boxes, item, x, y, z, mask, shelves)
            while True:
                shelf = _pop(shelves, mask, limit)
                if shelf < 0:
                    break
                _queue(boxes, shelf, x, y, z, slots, buckets)
                while True:
                    slot = _pop(buckets, slots, limit)
                    bucket = shelf * _SHELF + slot
                    if slot < 0 or bucket >= len(members):
                        break
                    for j in range(BUCKET):
                        score = to_member(members, bucket, j, x, y, z)
                        if is_ball:
                            inside = (score == 0) | (score >= low) & (score < high)
                            score = float32(indices[bucket, j]) if inside else float32(np.inf)
                        scores[j] = bits(score)
                    if few:
                        limit = _insert(scores, indices, bucket, keys, k)
                        continue
                    for j in range(BUCKET):
                        keys[found] = int64(scores[j]) << 32 | indices[bucket, j]
                        found += scores[j] <= reach
                    if found > (k if limit == _FINITE else 2 * k):
                        found, reach = _thin(keys, found, k)
                    if found > crowd:  # Ties defeat the guesses.
                        _rank(keys, found, ranked)
                        for j in range(k):
                            keys[j] = ranked[j]
                        found, reach = k, keys[k - 1] >> 32
                    limit = limit if is_ball else reach

            if found > k + k // 4 + 8:
                found, _ = _thin(keys, found, k)
            if not few:
                _rank(keys, found, ranked)
            for rank in range(k):
                key = keys[rank] if few else ranked[rank if rank < found else 0]
                out[item, query, rank] = key & NO_INDEX if found else 0
