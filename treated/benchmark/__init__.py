"""Configs, cached stages and the runs made of them."""
