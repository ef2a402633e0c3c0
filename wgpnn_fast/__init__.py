"""Forecasts events in temporal knowledge graphs, and says how sure it is."""
