"""Designs say which rows a replicate holds, or with what weights. They know no statistic.

A design depends on sizes and labels, never on the data's values. `protocol` lists what one does.
"""
