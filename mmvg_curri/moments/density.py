"""Where moments tend to lie."""

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.stats import gaussian_kde

_GRID = np.linspace(0, 1, 65)


class MomentDensity:
    """A Gaussian kernel density on the (start, length) of (M, 2) windows, in shares of the video.

    It is tabulated once, so a look-up does not grow with M.
    """

    def __init__(self, shares: np.ndarray) -> None:
        points = np.stack([shares[:, 0], shares[:, 1] - shares[:, 0]])
        points = np.tile(points, -(-3 // len(shares)))
        # Moments that are few, or all start at 0, have no covariance to invert.
        if np.linalg.eigvalsh(np.cov(points))[0] < 1e-4:
            points = points + np.random.default_rng(0).normal(0, 0.02, points.shape)
        self._kde = gaussian_kde(points)
        table = self._kde(np.stack(np.meshgrid(_GRID, _GRID, indexing="ij")).reshape(2, -1))
        self._table = RegularGridInterpolator((_GRID, _GRID), table.reshape(len(_GRID), -1))

    def __call__(self, shares: np.ndarray) -> np.ndarray:
        """The density (...) at (..., 2) windows."""
        points = np.stack([shares[..., 0], shares[..., 1] - shares[..., 0]], axis=-1)
        return self._table(points.clip(0, 1))

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        """(count, 2) windows, which may reach outside the video."""
        start, length = self._kde.resample(count, seed=random)
        return np.stack([start, start + length], axis=1)
