"""Steps on amounts."""
