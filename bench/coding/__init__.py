"""The error-correcting codes against libfec and libcorrect."""
