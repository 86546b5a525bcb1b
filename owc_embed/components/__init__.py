"""One package for each kind of export."""
