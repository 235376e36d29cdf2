"""What `channel` and `combined` share: guessing the text that an attacker started from."""
