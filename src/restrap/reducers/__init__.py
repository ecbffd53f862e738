"""Reducers join a design to a statistic's core, and turn ranges of replicates into values.

`summed` adds features, `ranked` counts rows, `linear` weights them, and `gathered` copies out
each resample, which works for every core. `batched` does the same for plain Python functions.
"""
