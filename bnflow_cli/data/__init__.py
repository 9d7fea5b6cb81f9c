"""Data: tables in, simulation, splits and scaling."""
