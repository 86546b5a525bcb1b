"""The passes and analyses of the quantisation flow."""
