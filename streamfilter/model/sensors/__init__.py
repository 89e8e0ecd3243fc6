"""Sensor families: each is one class in one file. config/schema.py lists them."""
