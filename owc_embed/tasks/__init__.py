"""One package for each published task. `protocol.py` defines their interface."""
