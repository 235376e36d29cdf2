"""The default guard. Start reading at `detector.py`."""
