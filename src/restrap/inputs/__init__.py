"""Turn what users pass into checked arguments and clean arrays."""
