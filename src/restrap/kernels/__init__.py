"""The random stream and the loops that draw and reduce. Nothing here knows a statistic."""
