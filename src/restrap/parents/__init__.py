"""Parents: the distributions and functions that data sets are simulated from."""
