"""From replicates to answers. Every way into restrap runs the same compiled `Analysis`."""
