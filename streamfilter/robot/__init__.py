"""Grids, maps and poses. config/schema.py plugs in `grid_transition` and the sensors."""
