"""The swap check: estimating the text that an attacker started from.

The fields of the fitted dataclasses are the array names in stored bundles.
"""
