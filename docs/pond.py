"""Draw the README's picture: python docs/pond.py"""

from pathlib import Path

import matplotlib.pyplot as plt

import restrap as rs

# Fish lengths from Iain R. Moodie's lectures at Lund University.
catch = [96, 98, 112, 101, 114, 106]
males, females = [96, 112, 101, 101, 114, 104], [115, 104, 105, 101, 93, 121]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
rs.bootstrap(catch, rs.mean, n_resamples=10_000_000, rng=1).plot(left)
rs.permutation_test((males, females), rs.mean_difference).plot(right)
left.set_xlabel("mean length of six fish")
right.set_xlabel("mean length, males - females")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110, metadata={"Software": None})
