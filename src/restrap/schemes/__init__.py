"""Schemes say what the units of resampling are, and turn sizes and labels into designs."""
