"""Drivers: where audio comes from and where it goes."""
