"""Score files and keys. The core tokenizes and joins them; this package assigns column roles."""
