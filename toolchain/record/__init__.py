"""A run's folder, read into typed values."""
