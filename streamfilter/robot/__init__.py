"""Grids, maps and poses: a kind of transition and three sensor families that plug into a model."""
