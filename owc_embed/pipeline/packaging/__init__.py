"""Build files, library packages and board projects for a C export."""
