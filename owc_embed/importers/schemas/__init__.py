"""The parameters, fitted fields and dump keys that the importers know. Any other is rejected by name."""
