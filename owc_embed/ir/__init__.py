"""The intermediate representation: forests and graphs as data, with their NumPy interpreters."""
