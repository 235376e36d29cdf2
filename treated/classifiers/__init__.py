"""Texts in, probabilities out: functions, Hugging Face models, trained networks and exports."""
