"""Great-circle distances."""

import numpy as np

EARTH_RADIUS_KM = 6371.0088


def unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    lat, lon = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1).astype(np.float32)


def km_between(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """From unit vectors."""
    return arc_km(np.linalg.norm(starts - ends, axis=1))


def arc_km(chords: np.ndarray) -> np.ndarray:
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords * 0.5, 1))
