"""Hash values as Spark's `xxhash64` does, so that tasks, stored models and Spark queries agree on a key's hash."""

import numpy as np
import pyarrow as pa

from shipcast_models.inference.compilation import compile_function

# It is also the hash of a null.
SEED = 42
PRIME_1, PRIME_2, PRIME_3, PRIME_4, PRIME_5 = np.array(
    [0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5], np.uint64
)
STRIPE_BYTES = 32


def hash_columns(*columns: pa.Array | pa.ChunkedArray | np.ndarray) -> np.ndarray:
    """Return one int64 for each row of string, int32 and int64 columns. No library does that for whole Arrow arrays.

    Each value's bytes are hashed by XXH64, with the row's hash so far as the seed. A null leaves the hash unchanged.
    """
    hashes = np.full(len(columns[0]), SEED, np.uint64)
    for column in columns:
        start = 0
        for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [pa.array(column)]:
            if chunk.null_count < len(chunk):
                _hash_chunk(chunk, hashes[start : start + len(chunk)])
            start += len(chunk)
    return hashes.view(np.int64)


def to_unit_interval(hashes: np.ndarray) -> np.ndarray:
    """Return values in [0, 1) from the high bits, since the low ones choose the bucket."""
    return ((hashes >> 32) & (2**31 - 1)) / 2**31


def _hash_chunk(chunk: pa.Array, hashes: np.ndarray) -> None:
    """Update `hashes` in place."""
    if pa.types.is_string(chunk.type):
        offsets = np.frombuffer(chunk.buffers()[1], np.int32, len(chunk) + 1, 4 * chunk.offset).astype(np.int64)
    else:
        offsets = np.arange(chunk.offset, chunk.offset + len(chunk) + 1) * chunk.type.byte_width
    null_indexes = np.flatnonzero(chunk.is_null().to_numpy(zero_copy_only=False))
    unchanged_hashes = hashes[null_indexes]
    _hash_values(np.frombuffer(chunk.buffers()[-1] or b"", np.uint8), offsets, hashes)
    hashes[null_indexes] = unchanged_hashes


@compile_function(inline="always")
def _rotate(value: np.uint64, bit_count: int) -> np.uint64:
    return (value << np.uint64(bit_count)) | (value >> np.uint64(64 - bit_count))


@compile_function(inline="always")
def _accumulate(accumulator: np.uint64, word: np.uint64) -> np.uint64:
    return _rotate(accumulator + word * PRIME_2, 31) * PRIME_1


@compile_function(inline="always")
def _avalanche(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(33))) * PRIME_2
    state = (state ^ (state >> np.uint64(29))) * PRIME_3
    return state ^ (state >> np.uint64(32))


@compile_function(inline="always")
def _read_word(content: np.ndarray, position: int, byte_count: int) -> np.uint64:
    word = np.uint64(0)
    for index in range(byte_count):
        word |= np.uint64(content[np.uint64(position + index)]) << np.uint64(8 * index)
    return word


@compile_function()
def _hash_stripes(content: np.ndarray, start: int, stripe_count: int, seed: np.uint64) -> np.uint64:
    lanes = np.array([seed + PRIME_1 + PRIME_2, seed + PRIME_2, seed, seed - PRIME_1], np.uint64)
    for word_index in range(4 * stripe_count):
        lanes[word_index % 4] = _accumulate(lanes[word_index % 4], _read_word(content, start + 8 * word_index, 8))
    state = _rotate(lanes[0], 1) + _rotate(lanes[1], 7) + _rotate(lanes[2], 12) + _rotate(lanes[3], 18)
    for lane in lanes:
        state = (state ^ _accumulate(np.uint64(0), lane)) * PRIME_1 + PRIME_4
    return state


@compile_function()
def _hash_values(content: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for index in range(len(hashes)):
        position, stop = int(offsets[index]), int(offsets[index + 1])
        stripe_count = (stop - position) // STRIPE_BYTES
        seed = hashes[index]
        state = _hash_stripes(content, position, stripe_count, seed) if stripe_count else seed + PRIME_5
        state += np.uint64(stop - position)
        position += STRIPE_BYTES * stripe_count
        while position + 8 <= stop:
            state = _rotate(state ^ _accumulate(np.uint64(0), _read_word(content, position, 8)), 27) * PRIME_1 + PRIME_4
            position += 8
        if position + 4 <= stop:
            state = _rotate(state ^ (_read_word(content, position, 4) * PRIME_1), 23) * PRIME_2 + PRIME_3
            position += 4
        while position < stop:
            state = _rotate(state ^ (_read_word(content, position, 1) * PRIME_5), 11) * PRIME_1
            position += 1
        hashes[index] = _avalanche(state)
