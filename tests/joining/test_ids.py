import numpy as np
import polars as pl

from streampr.joining.ids import hash_ids, number_ids

# From the reference implementation of XXH3-128, for each of its ranges of length.
PINNED = {
    "": "99aa06d3014798d86001c324468d497f",
    "7": "dbd6a1e71414294c06eed105b82285fa",
    "订单": "95a16d72b0c3ecd957d67d07b1074a60",
    "order-1234": "486c6c7f9c645f5d8bcfc749c3d10977",
    "123e4567-e89b-12d3-a456-426614174000": "83bd2215a031ca6e062fea8536c33ede",
    "x" * 200: "062dfbe359870f1a0f7bed28ebd8500d",
    "y" * 2000: "855bfd259f94d796f5495ed4fa3cd9bf",
}


def test_hashes_are_those_of_xxh3_128_in_every_release():
    hashes = hash_ids(pl.Series(list(PINNED)))
    assert hashes.dtype == np.uint64
    assert [f"{high:016x}{low:016x}" for low, high in hashes.tolist()] == list(PINNED.values())


def test_no_ids_give_no_hashes():
    assert hash_ids(pl.Series([], dtype=pl.String)).shape == (0, 2)


def test_hashes_that_share_one_half_get_different_numbers():
    hashes = np.random.default_rng(0).integers(0, 6, (300, 2)).astype(np.uint64)
    numbers = number_ids(hashes)
    assert (hashes[numbers] == hashes).all()
    assert len(set(numbers)) == len(np.unique(hashes, axis=0))
