"""Sensor families: each is one class in one file. config/families.py lists them."""
