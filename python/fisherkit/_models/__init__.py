"""Labelled rows to statistics, and statistics to models."""
