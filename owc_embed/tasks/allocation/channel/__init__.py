"""Room geometry, optical channels, link rates and random problem instances."""
