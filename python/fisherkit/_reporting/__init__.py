"""Tables of metrics by system and condition."""
