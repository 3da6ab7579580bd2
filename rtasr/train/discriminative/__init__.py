"""MMI, MPE and MSFA on lattices, with data selection."""
