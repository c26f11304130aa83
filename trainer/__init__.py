"""Records to a measured model."""
